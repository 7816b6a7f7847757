"""`models`."""

from pathlib import Path

from specsense_blocks.cli import display
from specsense_blocks.detectors.card import describe_card, load_model
from specsense_blocks.detectors.network import CPU, CUDA, cuda_failure, load_network
from specsense_blocks.detectors.registry import model_path, shipped_models
from specsense_blocks.errors import unknown_name
from specsense_blocks.kinds.model import METADATA_KEY, SHIPPED, KindsModel
from specsense_blocks.profiles import Profile, profiles


def run_models(name: str | None) -> None:
    shipped = shipped_models()
    if name == "kinds" or (name and name.endswith(".onnx") and METADATA_KEY in load_network(Path(name)).metadata):
        card = KindsModel(SHIPPED if name == "kinds" else Path(name)).card
        print(display.printable(f"{card.description}. It is {card.summary}."))
        return
    if name:
        if name not in shipped and not name.endswith(".onnx"):
            raise unknown_name("model", name, shipped)
        print(*map(display.printable, describe_card(load_model(model_path(name, Profile()))[1]).splitlines()), sep="\n")
        return
    uses = {
        model: f"{detector} with --profile {family}"
        for family, p in profiles().items()
        for detector, model in p.models.items()
    }
    rows = [[stem, uses.get(stem, stem), load_model(path)[1].description] for stem, path in shipped.items()]
    rows.append(["kinds", "", KindsModel(SHIPPED).card.description])
    console = display.console()
    console.print(display.table(("Model", "Detector", "What it is"), rows))
    console.print(f"\nNetworks run on {CPU if cuda_failure() else CUDA}.")
