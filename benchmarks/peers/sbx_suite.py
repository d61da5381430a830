"""SBX on a task of suite.py, with RL Zoo's recipe. Usage: sbx_suite.py SAC|TQC ENV MARK ..."""

from sb3_suite import RECIPES, Judge, main  # isort: skip  # the clock starts with this

import sys

import sbx

main(RECIPES[sys.argv[2]]._replace(kind=getattr(sbx, sys.argv[1])), Judge(*sys.argv[2:]))
