"""What an LLM is asked about a photo, and how its answer becomes foods."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

from portion_toolkit.food import Food
from portion_toolkit.meals import queries
from portion_toolkit.meals.boxes import WORDING, Convention, extent, to_fractions
from portion_toolkit.meals.replies import final_json

_MOST_FOODS = 16
_DETECT = f"""List every food and drink that is served in this photo, the largest first and {_MOST_FOODS} at most.
Give one entry for each kind of food, however many pieces it is in. A mixed dish whose parts cannot be told apart \
is one entry. Leave out tableware, packaging and traces of seasoning. If there is no food, give an empty list.
Answer with JSON alone: {{"foods": [...]}}, where each entry has:"""
_LABEL = f"""Label this photo, to train a model that names and weighs meals.
List every food and drink that is served in it, water too, the largest first and {_MOST_FOODS} at most. Give one entry \
for each kind of food, however many pieces it is in. A mixed dish, such as a stew, a pizza or a sandwich, is one \
entry. List butter, jam, sauce and dressing where you can see them. Leave out tableware, packaging, garnish under 2 g \
and other people's food in the background.
Answer with JSON alone. It has:"""

Scene = Literal["food", "empty dish", "no food", "unclear"]


@dataclass(frozen=True)
class Answer:
    foods: list[Food]
    scene: Scene
    width_cm: float | None = None  # what the upright photo spans from left to right, at the food


@dataclass(frozen=True)
class Prompt:
    """Where each food lies, for a model that will weigh it."""

    boxes: Convention
    ask_grams: bool

    def photo_fields(self) -> dict[str, dict[str, Any]]:
        """What is asked before the foods, about the whole photo."""
        return {}

    def fields(self, size: tuple[int, int]) -> dict[str, dict[str, Any]]:
        def listing(count: int, item: dict[str, Any]) -> dict[str, Any]:
            return {"type": "array", "items": item, "minItems": count, "maxItems": count}

        edge = max(extent(self.boxes, size))
        side = {"type": "integer" if edge > 1 else "number", "minimum": 0, "maximum": edge}
        box = WORDING[self.boxes].format(width=size[0], height=size[1])
        fields = {
            "name": {
                "type": "string",
                "maxLength": 60,
                "description": "its common English name, with how it is cooked",
            },
            "box": {**listing(4, side), "description": f"one box around all of its pieces: {box}"},
            "density": {**listing(2, {"type": "number"}), "description": "[low, high], its plausible density in g/mL"},
        }
        grams = {"mass_g": {"type": "number", "description": "your best estimate of its weight in grams"}}
        return fields | grams if self.ask_grams else fields

    def text(self, size: tuple[int, int]) -> str:
        return "\n".join([_DETECT, *_described(self.fields(size))])

    def schema(self, size: tuple[int, int]) -> dict[str, Any]:
        """Without its bounds, a small model repeats itself until it runs out of tokens."""
        foods = {"type": "array", "items": _strict(self.fields(size)), "maxItems": _MOST_FOODS}
        return _strict(self.photo_fields() | {"foods": foods})

    def read(self, text: str, size: tuple[int, int]) -> Answer:
        """A ValueError says what is wrong with the answer. Some servers ignore the schema, so nothing is assumed."""
        return self._answer(final_json(text, ["foods", *self.photo_fields()]), size)

    def _answer(self, said: dict[str, Any], size: tuple[int, int]) -> Answer:
        if not isinstance(items := said.get("foods"), list):
            raise ValueError('its JSON has no list of "foods"')
        if len(items) > queries.MAX_FOODS:
            raise ValueError(f"it lists {len(items)} foods; the most is {queries.MAX_FOODS}")
        foods: dict[object, Food] = {}
        for n, item in enumerate(items, 1):
            try:
                food = self._food(item if isinstance(item, dict) else {}, size)
            except ValueError as error:
                raise ValueError(f"{queries.mention(n, item)}: {error}") from None
            foods.setdefault((food.name, food.box), food)  # small models repeat themselves
        return Answer(list(foods.values()), "food" if foods else "no food")

    def _food(self, item: dict[str, Any], size: tuple[int, int]) -> Food:
        name = item.get("name")
        name = queries.checked_name(name[: queries.MAX_NAME] if isinstance(name, str) else name)
        written = queries.numbers(item.get("box"), 4, "box")
        try:
            box = queries.checked_box(to_fractions(written, self.boxes, size))
        except ValueError:
            sides = ", ".join(f"{side:g}" for side in written)
            raise ValueError(f"[{sides}] is no box within the photo as {self.boxes}. Check --llm-boxes") from None
        density = None
        with suppress(ValueError):  # it is only a prior, and not worth the photo
            density = queries.checked_density(sorted(queries.numbers(item.get("density"), 2, "density")))
        mass_g = queries.checked_mass(item.get("mass_g")) if self.ask_grams else None
        return Food(name=name, box=box, density=density, mass_g=mass_g)


class LabelPrompt(Prompt):
    """All that a label sheet holds. The frame's width comes first, so that the grams can follow from it."""

    def photo_fields(self) -> dict[str, dict[str, Any]]:
        scene = (
            '"food" if any food or drink is served; "empty dish" for only an empty plate, bowl, cup or glass; '
            '"no food" if there is no food, drink or dish at all; "unclear" if there is food but nobody could tell '
            "what or how much, as in a closed package or a blur"
        )
        width = (
            "how many cm the photo spans from its left edge to its right, at the distance of the food. Judge from the "
            "food itself and from hands, dinner plates (26 cm), side plates (19), bowls (15), mugs (8) and forks (19)"
        )
        return {
            "scene": {"type": "string", "enum": list(get_args(Scene)), "description": scene},
            "frame_width_cm": {"type": "number", "description": width},
        }

    def fields(self, size: tuple[int, int]) -> dict[str, dict[str, Any]]:
        fields = super().fields(size)
        name = (
            "what a person would write in a food diary, in one to three lower-case words of US English, as specific as "
            'the photo allows and with no counts: "white rice", "grilled chicken", "black coffee", "mapo tofu"'
        )
        grams = (
            "the grams of it that are really in the frame, not a standard serving: area x depth x density, or pieces x "
            "the weight of one. A half-full glass holds half. A plateful of leaves is 50 to 80 g"
        )
        return {
            "name": fields["name"] | {"description": name},
            "box": fields["box"],
            "mass_g": {"type": "number", "description": grams},
        }

    def text(self, size: tuple[int, int]) -> str:
        foods = '- "foods": a list, which is empty unless the scene is "food". Each entry has:'
        entries = (f"  {line}" for line in _described(self.fields(size)))
        return "\n".join([_LABEL, *_described(self.photo_fields()), foods, *entries])

    def _answer(self, said: dict[str, Any], size: tuple[int, int]) -> Answer:
        """Only a dish that is said to be empty weighs nothing. An empty list alone may be any failure to see."""
        listed = super()._answer(said, size)
        scene = said.get("scene") or listed.scene
        scene = scene.lower().replace("_", " ") if isinstance(scene, str) else scene
        if scene not in get_args(Scene):
            raise ValueError(f"its scene is not one of: {', '.join(get_args(Scene))}")
        foods = [food for food in listed.foods if food.mass_g]
        if scene == "food" and not foods:
            raise ValueError("it saw food, but gave the grams of none")
        if scene == "empty dish" and foods:
            raise ValueError("it saw an empty dish, but gave the grams of a food")
        width_cm = None
        with suppress(ValueError):  # the labels are of use without it
            (width_cm,) = queries.numbers([said.get("frame_width_cm")], 1, "frame_width_cm")
        return Answer(foods, cast(Scene, scene), width_cm)


def _described(fields: dict[str, dict[str, Any]]) -> list[str]:
    return [f'- "{key}": {field["description"]}' for key, field in fields.items()]


def _strict(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
