"""How much of what people ate in SNAPMe's food records the vocabulary has a food for.

A food can cover a record only if its energy is close: within 25% of the record's kcal per 100 g, or within 5 kcal,
which matters only below 20 kcal per 100 g. The record counts under the first rule that such a food meets:

1. same code: the food has the record's FNDDS code, and is no stand-in.
2. named: all the words of its name, or of an alias, are in the record's description, and it is in the record's WWEIA
   category or FNDDS subgroup (a code's first two digits).
3. same category: it is in the record's WWEIA category. Its name is often that of another food, so this is a ceiling.

SNAPMe was coded with an older FNDDS. A code that is gone takes the category of the nearest code in its subgroup.
A recipe's ingredient has a shorter code from another table, and no group: rule 2 asks only for its words.
"""

import argparse
import csv
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from portion_toolkit.data.sheets.workbook import as_text, read_rows
from portion_toolkit.meals.vocabulary import TABLE

RULES = ("same code", "named", "same category")
TOLERANCE, FLOOR_KCAL = 0.25, 5.0
FNDDS_DIGITS = 8
FILLERS = {"a", "and", "in", "of", "on", "or", "the", "with"}


@dataclass(frozen=True)
class Food:
    name: str
    spellings: tuple[frozenset[str], ...]  # the words of its name, and of each alias
    code: str
    stand_in: bool
    kcal_per_100g: float


@dataclass(frozen=True)
class Record:
    code: str
    description: str
    mass_g: float
    energy_kcal: float

    @property
    def kcal_per_100g(self) -> float:
        return 100 * self.energy_kcal / self.mass_g


@dataclass(frozen=True)
class Match:
    rule: str
    food: Food


@cache
def stems(text: str) -> frozenset[str]:
    """The same for a singular and its plural. What a description says is absent ("no cheese") is left out."""
    text = re.sub(r"\b(no|not|without|excluding|other than)\b[^,;]*", "", text.lower())
    return frozenset(re.sub(r"(ie|y|e)?s?$", "", word) for word in re.findall(r"\w+", text) if word not in FILLERS)


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_foods(path: Path) -> list[Food]:
    return [
        Food(
            name=row["name"],
            spellings=tuple(stems(each) for each in (row["name"], *row["aliases"].split(";")) if each),
            code=row["fndds_code"],
            stand_in=row["stand_in"] == "true",
            kcal_per_100g=float(row["energy_kcal"]),
        )
        for row in rows(path)
    ]


def read_records(path: Path) -> list[Record]:
    return [
        Record(row["food_code"], row["description"], float(row["mass_g"]), float(row["energy_kcal"]))
        for row in rows(path)
    ]


def read_categories(workbook: Path) -> dict[str, str]:
    code, category = "food code", "wweia category description"
    return {as_text(row[code]): str(row[category]) for row in read_rows(workbook, (code, category)) if row[code] != ""}


def category_of(code: str, categories: dict[str, str]) -> str | None:
    if code in categories or len(code) != FNDDS_DIGITS:
        return categories.get(code)
    subgroup = [each for each in categories if each[:2] == code[:2]]
    return categories[min(subgroup, key=lambda each: abs(int(each) - int(code)))] if subgroup else None


def match(record: Record, foods: list[Food], categories: dict[str, str]) -> Match | None:
    """Of the foods that meet a rule, the one that has most of the description's words, then the nearest in energy."""
    said, category = stems(record.description), category_of(record.code, categories)

    def gap(food: Food) -> float:
        return abs(food.kcal_per_100g - record.kcal_per_100g)

    def named(food: Food) -> bool:
        grouped = category is None or categories[food.code] == category or food.code[:2] == record.code[:2]
        return grouped and any(spelling <= said for spelling in food.spellings)

    def fit(food: Food) -> tuple[float, float]:
        return max(len(each & said) - len(each - said) / 2 for each in food.spellings), -gap(food)

    close = [food for food in foods if gap(food) <= max(TOLERANCE * record.kcal_per_100g, FLOOR_KCAL)]
    meeting = (
        [food for food in close if food.code == record.code and not food.stand_in],
        [food for food in close if named(food)],
        [food for food in close if categories[food.code] == category],
    )
    return next((Match(rule, max(found, key=fit)) for rule, found in zip(RULES, meeting, strict=True) if found), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("snapme", type=Path, help="the records, as a CSV file")
    parser.add_argument("fndds", type=Path, help="the folder of FNDDS's workbooks")
    parser.add_argument("--vocabulary", type=Path, default=TABLE, help="another table with the same columns")
    parser.add_argument("--largest", type=int, default=25, help="how many of the uncovered foods to list")
    parser.add_argument("--sample", type=int, default=0, help="print this many matches to read, drawn by kcal")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    arguments = parser.parse_args()
    workbook = max(arguments.fndds.glob("[!.~]*Nutrient*Values*.xlsx"), default=None)
    if workbook is None:
        parser.error(f"{arguments.fndds} does not hold FNDDS's workbook of nutrient values")
    categories = read_categories(workbook)
    foods, records = read_foods(arguments.vocabulary), read_records(arguments.snapme)
    matches = [(record, match(record, foods, categories)) for record in records]
    covered = [(record, found) for record, found in matches if found]
    kcal, grams = sum(each.energy_kcal for each in records), sum(each.mass_g for each in records)

    gone = sum(each.energy_kcal for each in records if each.code not in categories)
    print(f"{len(foods)} foods, {len(records)} records. {gone / kcal:.1%} of kcal have a code that this FNDDS lacks.\n")
    print("| covered, % | of kcal | of grams |\n|---|---|---|")
    for n, rule in enumerate(RULES):
        within = [record for record, found in covered if found.rule in RULES[: n + 1]]
        shares = sum(each.energy_kcal for each in within) / kcal, sum(each.mass_g for each in within) / grams
        print(f"| {'or ' if n else ''}{rule} | {100 * shares[0]:.1f} | {100 * shares[1]:.1f} |")

    for title, rule_met in (("Covered by category alone", RULES[-1]), ("Uncovered", None)):
        largest: dict[str, float] = defaultdict(float)
        for record, found in matches:
            if (found and found.rule) == rule_met:
                largest[describe(record, found)] += record.energy_kcal
        print(f"\n{title}, % of kcal (kcal per 100 g):")
        for text in sorted(largest, key=largest.__getitem__, reverse=True)[: arguments.largest]:
            print(f"{100 * largest[text] / kcal:5.2f} {text}")

    if arguments.sample:
        print("\nA sample of the matches:")
        weights = [record.energy_kcal for record, _ in covered]
        for record, found in random.Random(arguments.seed).choices(covered, weights, k=arguments.sample):
            print(f"{found.rule}: {describe(record, found)}")


def describe(record: Record, found: Match | None) -> str:
    food = f" | {found.food.name} ({found.food.kcal_per_100g:.0f})" if found else ""
    return f"{record.description} ({record.kcal_per_100g:.0f}){food}"


if __name__ == "__main__":
    main()
