"""Fuzz one target with atheris, which is not a dependency of the project.

    python -m tests.fuzz.run fix|market_data|stamp_feed CORPUS_DIRECTORY -max_total_time=90

A failing input is saved beside the corpus. Give its file in place of the directory to run it again.
"""

import logging
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["exchange8"]):
    from tests.fuzz import targets

program, name, corpus, *options = sys.argv
target = getattr(targets, name)
if not Path(corpus).is_file():
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(targets.SEEDS[target]):
        Path(corpus, f"seed-{number}").write_bytes(seed.encode("latin-1"))
logging.disable(logging.WARNING)
# Without len_control, inputs stay about as short as the seeds for the first minutes.
flags = f"-artifact_prefix={corpus}-", "-timeout=10", "-len_control=0"
atheris.Setup([program, corpus, *flags, *options], target)
atheris.Fuzz()
