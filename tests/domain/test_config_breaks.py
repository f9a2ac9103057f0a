import re
from pathlib import Path

import pytest

import exchange8
from exchange8.broker.core import turn as broker
from exchange8.clearing.core import files as clearing
from exchange8.domain.config_breaks import KINDS, Breaks
from exchange8.domain.errors import InputError
from exchange8.router.core import turn as router


def test_every_kind_that_a_core_opens_has_a_usual_owner():
    assert {*router.BreakKind, *broker.BreakKind, *clearing.BreakKind} <= KINDS.keys()


def test_a_kind_that_is_opened_by_name_can_be_asked_for_and_given_an_owner():
    texts = (file.read_text() for file in Path(exchange8.__file__).parent.rglob("*.py"))
    named = {kind for text in texts for kind in re.findall(r'\bBreak\("(\w+)"', text)}
    assert "messages_lost" in named
    assert named <= KINDS.keys()


def test_a_kinds_own_setting_beats_the_default_which_beats_the_usual():
    rota = Breaks(owners={"default": "ops", "aged_fail": "maria"}, due_minutes={"aged_fail": 5})
    assert (rota.duty("aged_fail"), rota.duty("unknown_leg")) == (("maria", 5), ("ops", 15))


def test_a_misspelt_kind_is_refused():
    with pytest.raises(InputError, match="did you mean aged_fail"):
        Breaks(due_minutes={"aged_fails": 5})
