"""The scene types, and the mixes of them that `render --kind` names."""

from collections.abc import Callable
from functools import partial

from numpy.random import Generator

from ..materials.models import Models
from . import close_ups, extended_scenes, scenes
from .scenes import Scene
from .themes import apply_theme

SceneFactory = Callable[[Generator, Models | None], Scene]


def _make_themed_scene(
    make_scene: SceneFactory, outdoors: bool, rng: Generator, models: Models | None
) -> Scene:
    scene = make_scene(rng, models)
    apply_theme(rng, scene.parts, outdoors)
    return scene


SCENE_TYPES: dict[str, SceneFactory] = {
    "object": lambda rng, _: scenes.make_object_scene(rng),
    "table": lambda rng, _: scenes.make_table_scene(rng),
    "room": scenes.make_room_scene,
    "yard": partial(scenes.make_room_scene, has_roof=False),
    "figure": lambda rng, _: extended_scenes.make_figure_scene(rng),
    "den": partial(_make_themed_scene, extended_scenes.make_cluttered_room_scene, False),
    "heap": partial(_make_themed_scene, extended_scenes.make_heap_scene, False),
    "street": partial(_make_themed_scene, extended_scenes.make_street_scene, True),
    "country": partial(_make_themed_scene, extended_scenes.make_landscape_scene, True),
    "ground": extended_scenes.make_ground_scene,
    "clutter": close_ups.make_clutter_scene,
    "product": close_ups.make_product_scene,
    "isolated": close_ups.make_isolated_scene,
}
# Each type, and the cumulative fraction of scenes up to and including it.
SCENE_MIXES = {
    "any": {"object": 0.33, "table": 0.5, "room": 0.88, "yard": 1},
    "varied": {
        "object": 0.12,
        "figure": 0.4,
        "table": 0.46,
        "room": 0.58,
        "den": 0.77,
        "heap": 0.86,
        "street": 0.965,
        "country": 1,
    },
    "lifelike": {
        "object": 0.05,
        "figure": 0.22,
        "ground": 0.48,
        "table": 0.56,
        "den": 0.77,
        "heap": 0.88,
        "street": 0.98,
        "country": 1,
    },
    "realistic": {
        "object": 0.025,
        "figure": 0.11,
        "isolated": 0.15,
        "product": 0.22,
        "clutter": 0.46,
        "table": 0.48,
        "room": 0.55,
        "den": 0.68,
        "heap": 0.76,
        "ground": 0.91,
        "street": 0.985,
        "country": 1,
    },
}
# With any other value of `--kind`, every surface is Lambertian, as in the paper.
SPECULAR_KINDS = ("clutter", "product", "isolated", "realistic")


def sample_scene(rng: Generator, scene_type: str, models: Models | None = None) -> Scene:
    selector = rng.random()
    if scene_type in SCENE_MIXES:
        scene_type = next(
            name for name, fraction in SCENE_MIXES[scene_type].items() if selector < fraction
        )
    return SCENE_TYPES[scene_type](rng, models)
