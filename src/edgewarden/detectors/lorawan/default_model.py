"""Rebuilds the default model from 15 days of LoED, into the file that is named last:

python -m edgewarden.detectors.lorawan.default_model loed/0[1-7]_* loed_later/{2*,30_*} default.ewm
"""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from edgewarden.detectors.lorawan.training.recipe import train
from edgewarden.models.file import save_model
from edgewarden.sources import Intake, find_sources
from edgewarden.training.fitting import fit
from edgewarden.training.options import TrainOptions

CARD = (
    "The logs are 1 to 7 and 23 to 30 July 2020 of LoED, gateways in London (Bhatia, Breza, "
    "Marfievici and McCann, doi 10.5281/zenodo.4121430, CC BY 4.0). It has seen no real attack, "
    "and no real trace of battery depletion is known. It takes a shorter reporting period for "
    "depletion. It misses mild loss, loss on a link at the edge of range, and whatever was already "
    "going on during a device's first 20 uplinks."
)

if __name__ == "__main__":
    *logs, output = sys.argv[1:]
    if not output.endswith(".ewm"):
        sys.exit(f"{output} would be overwritten. End the arguments with a *.ewm file to write.")
    model = train(find_sources(logs), TrainOptions(), Intake(), fit)
    origin = msgspec.structs.replace(model.origin, card=f"{model.origin.card} {CARD}")
    save_model(replace(model, origin=origin), Path(output))
