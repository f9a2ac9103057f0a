import time

import pytest

from exchange8.access.tokens import Issuer
from exchange8.domain.units import SECOND


def test_it_prints_the_token_and_nothing_else(run, tmp_path):
    terms = "--role", "gateway", "--subject", "desk-7", "--env", "paper", "--minutes", 2
    code, out, err = run("token", *terms, "--data", "here")
    assert (code, err, out.count("\n")) == (0, "", 1)
    bearer = Issuer(tmp_path / "here").verify(out.removesuffix("\n"), time.time_ns())
    assert (bearer.subject, bearer.environment, bearer.roles) == ("desk-7", "paper", {"gateway"})
    assert bearer.expires_ns <= time.time_ns() + 120 * SECOND


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        ([], 2, "give either --role"),
        (["--role", "admin", "--revoke", "x"], 2, "give either --role"),
        (["--role", "king"], 2, "'admin', 'trader'"),
        (["--role", "admin"], 2, "give --env"),
        (["--role", "admin", "--env", ""], 2, "environment ''"),
        (["--role", "admin", "--env", "paper", "--subject", ""], 2, "subject ''"),
        (["--role", "admin", "--env", "paper", "--minutes", 10**6], 2, "366 days"),
        (["--revoke", "x"], 1, "not a JWT"),
    ],
)
def test_a_refusal_prints_nothing_that_a_script_could_take_for_a_token(run, words, code, told):
    result = run("token", *words)
    assert (result.code, result.out) == (code, "")
    assert told in result.err
