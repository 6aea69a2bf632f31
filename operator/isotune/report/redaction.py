"""Keeps a run's secrets out of a page that is made to be passed around."""

import re
from typing import Any

from isotune.schema.run import TuningRun
from isotune.schema.runner import Variable

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|PRIVATE|WEBHOOK"
    r"|(TOKEN|KEY|PWD)S?(?![A-Z])|(?<![A-Z])(PASS|PAT|AUTH|DSN)(?![A-Z])",
    re.IGNORECASE,
)
# Each group is the part that a program may print by itself.
_SECRET_PART = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|://([^/\s:@]+)@"
    r"|(?i:(?:password|token|secret|key|sig|signature)\"?\s*[=:]\s*\"?|bearer\s+)([^\s&;\"]+)"
    r"|(-----BEGIN [A-Z ]+-----)"
    r"|(?<![\w-])((?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|eyJ)[\w.-]{12,})"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+=]{24,}")
# Hiding every "1" or "true" on the page would spoil it, and protect nothing.
_SHORTEST = 6


def is_secret(variable: Variable) -> bool:
    value = variable.value or ""
    random = any(not (word.isalpha() or word.isdigit()) for word in _LONG_WORD.findall(value))
    return bool(value and (_SECRET_NAME.search(variable.name) or _parts(value) or random))


def _parts(value: str) -> list[str]:
    return [part for groups in _SECRET_PART.findall(value) for part in groups if part]


class Redactor:
    """Call it on text before that is cut or reworded, after which a secret can't be recognised."""

    def __init__(self, run: TuningRun) -> None:
        values = [each.value or "" for each in run.spec.runner.env if is_secret(each)]
        values += [part for value in values for part in (*_parts(value), *value.splitlines())]
        if run.status and run.status.results:
            values.append(run.status.results.key)
        long_enough = {each for each in values if len(each) >= _SHORTEST}
        self._secrets = sorted(long_enough, key=lambda each: (-len(each), each))

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def within(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: self.within(value) for name, value in data.items()}
        if isinstance(data, list):
            return [self.within(each) for each in data]
        return self(data) if isinstance(data, str) else data
