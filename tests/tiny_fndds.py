"""A few foods in the layout of USDA's workbooks."""

import openpyxl

from portion_toolkit.meals import fndds

VALUES, PORTIONS = (f"2021-2023 FNDDS At A Glance - {name}.xlsx" for name in (fndds._VALUES, fndds._PORTIONS))
NUTRIENTS = ["Energy (kcal)", "Protein (g)", "Carbohydrate (g)", "Total Fat (g)", "Iron\n(mg)"]
NUTRIENTS += ["Vitamin D (D2 + D3) (mcg)", "Vitamin B-12 (mcg)", "Folate, DFE (mcg_DFE)", "22:6 n-3\n(g)"]
# In USDA's style. The codes after their first digits and all amounts are made up.
FOODS = {
    56000001: "Rice, white, cooked, no added fat",
    56000002: "Rice, white, cooked, made with butter",
    56000003: "Rice, cooked, NFS",
    58000001: "Rice, fried, with chicken",
    24000001: "Chicken breast, grilled without sauce, skin not eaten",
    24000002: "Chicken breast, fried, coated, skin / coating eaten",
    27000001: "Chicken or turkey salad, made with mayonnaise",
    14000001: "Cheese, Cheddar",
    14000002: "Cheese, NFS",
    14000003: "Cheese, Parmesan, hard",
    11000001: "Chocolate milk, NFS",
    91000001: "Chocolate candy",
    91000002: "Pancake syrup",
    75000001: "Eggplant, raw",
    75000002: "Eggplant, cooked, fat added",
    75000003: "Eggplant, cooked, no added fat",
    74000001: "Tomatoes, raw",
    72000001: "Broccoli, raw",
    63000001: "Apple, raw",
    62000001: "Currants, dried",
    52000001: "Muffin, fruit",
    51000001: "Bread, cinnamon",
    42000001: "Almonds, NFS",
    41000001: "Baked beans",
}
CUPS = [("1 cup", 160), ("1 cup, packed", 200), ("1 cup, dry, yields", 570), ("1 cupcake", 30), ("1 cup, NFS", 0)]


def write_workbook(path, header, rows):
    book = openpyxl.Workbook()
    for row in (["A title"], ["Food code", "Main food description", *header], *rows):
        book.active.append(row)
    book.save(path)


def write_fndds(folder, kcal=130):
    folder.mkdir(exist_ok=True)
    write_workbook(folder / VALUES, NUTRIENTS, [[*food, kcal, 3, 28, 0.5, 1.2, 0, 0, 9, 0] for food in FOODS.items()])
    write_workbook(
        folder / PORTIONS, ["Portion description", "Portion weight\n(g)"], [[56000001, "", *c] for c in CUPS]
    )
    return folder
