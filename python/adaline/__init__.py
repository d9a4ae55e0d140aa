"""Real-time acoustic echo cancellation (AEC) and adaptive filters."""

from ._adaline import *
from .estimators import *
