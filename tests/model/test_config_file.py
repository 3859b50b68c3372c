"""Reading config.sh without running it. bash is the judge of what a literal line means."""

import subprocess

import pytest

from cronledger.model.shell.config_file import config_lines

LITERAL = [
    "export A=plain#1*",
    "  export\tA='it'\\''s $x' ; # don't",
    'export A="a \\"b\\" \\$c \\d 密码"',
    "export A='one\nexport B=2\ntwo'",
    'export A=1\n# export A=2 it\'s off\nexport A="3"',
    "if true; then :; fi\nf() {\n  export B=1\n}\nexport A=a\\ b",
    ': "a << b" # if so; if not\nif :; then\n B=1; fi\nexport A=1',
    "cat >/dev/null <<END\nexport B=1\nEND\nexport A=1",
]


def values(tmp_path, text):
    lines = config_lines(text, tmp_path / "config.sh")
    return {line.name: line.value for line in lines if line.value}


@pytest.mark.parametrize("text", LITERAL)
def test_a_literal_value_is_bashs(tmp_path, text):
    expected = subprocess.check_output(["bash", "-c", f'{text}\nprintf %s "$A"'], text=True)
    assert values(tmp_path, text) == {"A": expected}


@pytest.mark.parametrize(
    "text",
    [
        "A=1",
        'export A="$HOME"',
        "export A=`id`",
        "export A=~/x",
        "export A=1 && reboot",
        "export A+=1",
        "export A=1\nunset A",
        "export A={a,b}",
        "export A='open",
        'export A=1\nexport A=""',
        "export A=1\nexport A=$A:2",
        "if false; then\n  export A=1\nfi",
    ],
)
def test_anything_else_is_left(tmp_path, text):
    assert values(tmp_path, text) == {}
