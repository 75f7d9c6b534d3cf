"""Reads a page of the manual, and follows its examples as a reader would."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from markdown_it import MarkdownIt

from noctule.cli import app

_FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
_NEEDS_A_SHELL = re.compile(r"[&|<>;$*~`(]")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int

    @property
    def file_name(self):
        named = _FILE_NAME.match(self.text)
        return named and named[1]

    @property
    def lines(self):
        """Whole commands, without comments."""
        lines = (re.sub(r"(^|\s)#.*", "", line) for line in self.text.replace("\\\n", " ").splitlines())
        return [line.strip() for line in lines if line.strip()]


class Page:
    def __init__(self, path):
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())
        inline = [child for token in self._tokens for child in token.children or ()]
        self.blocks = [
            Block(token.info, token.content, token.map[0] + 1)
            for token in self._tokens
            if token.type == "fence"
        ]
        self.code_spans = [token.content for token in inline if token.type == "code_inline"]
        self.links = [token.attrs[key] for token in inline for key in ("href", "src") if key in token.attrs]

    @property
    def anchors(self):
        """As GitHub makes them from headings."""
        anchors = set()
        for opening, heading in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                words = "".join(child.content for child in heading.children).lower()
                stem = re.sub(r"[^\w -]", "", words).replace(" ", "-")
                numbered = (f"{stem}-{number}" if number else stem for number in range(len(anchors) + 1))
                anchors.add(next(anchor for anchor in numbered if anchor not in anchors))
        return anchors


def follow(path, folder, transcript):
    """Runs the page's examples in `folder`. It takes this process over."""
    os.setsid()
    with transcript.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    programs = Path(sys.executable).parent
    stand_ins = transcript.with_name("bin")
    stand_ins.mkdir()
    if not shutil.which("batsim"):
        (stand_ins / "batsim").symlink_to(programs / "noctule-batsim")
    os.environ["PATH"] = os.pathsep.join([str(stand_ins), str(programs), os.environ["PATH"]])
    os.environ.pop("NOCTULE_DATA", None)
    os.chdir(folder)
    script = sys.modules["__main__"] = ModuleType("__main__")

    for block in Page(path).blocks:
        print(f"--- {path.name}, line {block.line}, after {sum(os.times()[:4]):.1f} CPU seconds", flush=True)
        if block.file_name:
            Path(block.file_name).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file_name).write_text(block.text)
        elif block.language == "python":
            exec(compile("\n" * block.line + block.text, path, "exec"), vars(script))
        elif block.language == "sh":
            _run_commands(block)


def _run_commands(block):
    if any(not line.startswith("noctule ") or _NEEDS_A_SHELL.search(line) for line in block.lines):
        script = re.sub(r"(?m) &( +#.*)?$", " & started+=($!)", block.text)
        script += 'for job in "${started[@]}"; do wait $job; done'
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], check=True)
        return
    for line in block.lines:  # Starting Python for each would take most of the time.
        print(f"$ {line}", flush=True)
        assert not app(shlex.split(line)[1:], prog_name="noctule", standalone_mode=False)
