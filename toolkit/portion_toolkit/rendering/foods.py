"""The foods that can be generated."""

from dataclasses import dataclass

from portion_toolkit.food import NUTRIENTS

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Food:
    colour: Triple  # linear RGB
    radii: Triple  # of a typical piece
    pieces: tuple[int, int]  # the fewest and the most
    density: float  # g/mL: a nominal figure, not a measured one
    lumpy: float = 0.08
    mottled: float = 0.2
    boxy: float = 1.0  # 1 is an ellipsoid; towards 0, a brick
    varies: float = 0.12  # in size from one dish to the next


FOODS = {
    "rice": Food((0.8, 0.74, 0.55), (4.2, 3.6, 1.5), (1, 1), 0.75, 0.1, 0.15, 1, 0.22),
    "mash": Food((0.8, 0.65, 0.3), (4.0, 3.4, 1.5), (1, 1), 1.0, 0.14, 0.08, 1, 0.22),
    "grapes": Food((0.12, 0.02, 0.07), (1.2, 0.95, 0.95), (6, 30), 1.06, 0.02),
    "tomatoes": Food((0.6, 0.035, 0.012), (1.5, 1.3, 1.3), (3, 14), 0.98, 0.02, 0.08),
    "potatoes": Food((0.55, 0.3, 0.07), (1.9, 1.4, 1.1), (3, 14), 1.0, 0.1, 0.45, 0.7),
    "carrots": Food((0.75, 0.16, 0.012), (2.5, 0.7, 0.7), (5, 20), 1.03, 0.04, 0.2, 0.8),
    "broccoli": Food((0.05, 0.15, 0.02), (1.9, 1.6, 1.4), (3, 12), 0.5, 0.22, 0.6),
    "cucumber": Food((0.4, 0.55, 0.2), (1.9, 1.9, 0.4), (5, 18), 0.96, 0.02, 0.2, 0.8),
    "steak": Food((0.16, 0.055, 0.025), (5.2, 3.4, 1.1), (1, 2), 1.05, 0.08, 0.6, 0.7, 0.18),
    "chicken": Food((0.5, 0.27, 0.11), (2.3, 1.5, 1.0), (3, 12), 1.05, 0.18, 0.5, 0.7),
    "salmon": Food((0.75, 0.25, 0.13), (5.0, 2.3, 1.2), (1, 2), 1.02, 0.04, 0.3, 0.5, 0.15),
    "sausages": Food((0.25, 0.07, 0.025), (4.6, 1.1, 1.1), (1, 5), 0.95, 0.03, 0.4, 0.7),
    "eggs": Food((0.8, 0.55, 0.1), (1.4, 1.1, 0.8), (10, 36), 0.9, 0.25),
    "melon": Food((0.8, 0.35, 0.1), (1.5, 1.3, 1.1), (4, 14), 0.95, 0.05, 0.1, 0.35),
    "almonds": Food((0.3, 0.11, 0.035), (1.15, 0.65, 0.42), (15, 45), 1.0, 0.04),
    "apple": Food((0.45, 0.07, 0.025), (3.6, 3.6, 3.2), (1, 2), 0.8, 0.03, 0.5),
    "bread": Food((0.6, 0.4, 0.18), (4.6, 4.2, 0.7), (1, 3), 0.25, 0.04, 0.5, 0.4),
    "cake": Food((0.07, 0.03, 0.015), (3.4, 2.6, 1.8), (1, 2), 0.45, 0.02, 0.4, 0.25, 0.18),
}

# From USDA's FNDDS 2021-2023, under the food code that ends each line.
IN_100_G = {
    "rice": (129, 0.28, 27.99, 2.67),  # 56205008
    "mash": (114, 4.07, 17.6, 2.15),  # 71501000
    "grapes": (83, 0.2, 19.4, 0.9),  # 63123000
    "tomatoes": (20, 0.31, 4.04, 0.82),  # 74101000
    "potatoes": (126, 4.25, 20.45, 1.87),  # 71104030
    "carrots": (44, 0.24, 9.68, 0.87),  # 73101010
    "broccoli": (39, 0.34, 6.27, 2.57),  # 72201100
    "cucumber": (16, 0.18, 2.95, 0.62),  # 75111000
    "steak": (229, 12.88, 0, 27),  # 21101000
    "chicken": (161, 3.52, 0, 30.22),  # 24122131
    "salmon": (274, 18.4, 0.01, 25.4),  # 26137120
    "sausages": (325, 27.25, 1.42, 18.53),  # 25221405
    "eggs": (143, 9.93, 0.96, 12.36),  # 32130070
    "melon": (38, 0.18, 8.16, 0.82),  # 63109010
    "almonds": (626, 51.09, 20.03, 21.45),  # 42101000
    "apple": (61, 0.15, 14.8, 0.17),  # 63101000
    "bread": (267, 3.59, 49.2, 9.43),  # 51101000
    "cake": (303, 13.24, 43.28, 5.08),  # 53105275
}


def amounts(volume_ml: float, food: Food, in_100_g: tuple[float, ...]) -> dict[str, float]:
    mass = volume_ml * food.density
    return {"mass_g": mass} | {key: mass * value / 100 for key, value in zip(NUTRIENTS, in_100_g, strict=True)}
