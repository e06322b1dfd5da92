"""Keeping users' text as text in Markdown and LaTeX."""

import re

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "−": "$-$"}
LATEX |= {"‡": r"\ddag{}"}
LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def markdown_cell(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&~])", r"\\\1", " ".join(text.split()))


def latex_cell(text: str) -> str:
    return "".join(LATEX.get(letter, letter) for letter in text)
