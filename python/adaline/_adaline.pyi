from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, final, overload, type_check_only

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Self, Unpack

__all__ = [
    "Adaline",
    "AdaptiveFilter",
    "Beamformer",
    "DivergedError",
    "EchoCanceller",
    "Model",
    "Predictor",
    "SavedFilter",
    "Stats",
    "Suppressor",
    "__version__",
    "_train",
    "cancel",
    "crosstalk",
    "denoise",
    "process_batch",
    "remove_tones",
    "reproduce",
    "stable_step_size",
]
__version__: str

_Sample = TypeVar("_Sample", np.int16, np.float32, np.float64)
_Pcm: TypeAlias = bytes | bytearray | memoryview
_Audio: TypeAlias = _Pcm | NDArray[np.int16] | NDArray[np.float32] | NDArray[np.float64]
_Path: TypeAlias = str | PathLike[str]
_Mode: TypeAlias = Literal["linear", "suppress", "denoise"]
_Encoding: TypeAlias = Literal["pcm16", "mulaw", "alaw"]
_Rule: TypeAlias = Literal["lms", "nlms", "leaky", "sign", "sign-sign", "proportionate", "affine", "rls"]

class _Settings(TypedDict, total=False):
    step_size: float | None
    regularization: float | None
    forgetting: float | None
    order: int | None
    leak: float | None

class DivergedError(ValueError): ...

@final
class EchoCanceller:
    def __new__(
        cls,
        rate: int,
        *,
        speaker_rate: int | None = None,
        speaker_channels: int = 1,
        microphone_channels: int = 1,
        mode: _Mode = "suppress",
        model: Suppressor | None = None,
        state: bytes | None = None,
        encoding: _Encoding = "pcm16",
        speaker_encoding: _Encoding | None = None,
        max_attenuation_db: float | None = None,
        auto_gain: bool = False,
        target_level_dbfs: float = ...,
    ) -> Self: ...
    def play(self, speaker: _Audio) -> None: ...
    def queue(self, speaker: _Audio) -> None: ...
    def clear(self) -> None: ...
    def reset(self) -> None: ...
    def save_state(self) -> bytes: ...
    @property
    def queued_s(self) -> float: ...
    @property
    def voice_probability(self) -> float: ...
    @property
    def speech_detected(self) -> bool: ...
    @property
    def latency_ms(self) -> float: ...
    @overload
    def process(self, microphone: NDArray[_Sample], speaker: _Audio | None = None) -> NDArray[_Sample]: ...
    @overload
    def process(self, microphone: _Pcm, speaker: _Audio | None = None) -> bytes: ...
    def hold_microphone(self, early_ms: float) -> None: ...
    @property
    def latency_samples(self) -> int: ...
    @property
    def stats(self) -> Stats: ...

@final
class Stats:
    @property
    def status(
        self,
    ) -> Literal[
        "listening",
        "cancelling",
        "speaker_silent",
        "microphone_silent",
        "no_echo",
        "same_tracks",
        "swapped",
        "echo_remains",
        "early_echo",
        "echo_ended",
    ]: ...
    @property
    def echo_found(self) -> bool: ...
    @property
    def delay_ms(self) -> float | None: ...
    @property
    def drift_ppm(self) -> float | None: ...
    @property
    def early_ms(self) -> float | None: ...
    @property
    def removed_db(self) -> float: ...
    @property
    def recent_removed_db(self) -> float: ...
    @property
    def failed_s(self) -> float: ...
    @property
    def failures(self) -> list[tuple[float, float, str]]: ...
    @property
    def voice_probability(self) -> float: ...
    @property
    def speech_detected(self) -> bool: ...
    def as_dict(self) -> dict[str, Any]: ...
    @property
    def microphone_clips(self) -> bool: ...
    @property
    def invalid_samples(self) -> int: ...
    @property
    def summary(self) -> str: ...

@overload
def process_batch(
    cancellers: Sequence[EchoCanceller],
    microphones: Sequence[NDArray[_Sample]] | NDArray[_Sample],
    speakers: Sequence[_Audio | None] | NDArray[Any] | None = None,
) -> list[NDArray[_Sample]]: ...
@overload
def process_batch(
    cancellers: Sequence[EchoCanceller],
    microphones: Sequence[_Pcm],
    speakers: Sequence[_Audio | None] | NDArray[Any] | None = None,
) -> list[bytes]: ...
def crosstalk(
    microphones: Sequence[NDArray[_Sample]], rate: int, *, max_offset_s: float = 60.0
) -> tuple[list[NDArray[_Sample]], list[list[Stats]]]: ...
@overload
def cancel(
    microphone: NDArray[_Sample],
    speaker: _Audio,
    rate: int,
    *,
    speaker_rate: int | None = None,
    mode: _Mode = "suppress",
    model: Suppressor | None = None,
    streaming: bool = False,
    max_offset_s: float = 60.0,
    max_attenuation_db: float | None = None,
    auto_gain: bool = False,
    target_level_dbfs: float = ...,
) -> tuple[NDArray[_Sample], Stats]: ...
@overload
def cancel(
    microphone: _Pcm,
    speaker: _Audio,
    rate: int,
    *,
    speaker_rate: int | None = None,
    mode: _Mode = "suppress",
    model: Suppressor | None = None,
    streaming: bool = False,
    max_offset_s: float = 60.0,
    max_attenuation_db: float | None = None,
    auto_gain: bool = False,
    target_level_dbfs: float = ...,
) -> tuple[bytes, Stats]: ...
@overload
def denoise(
    audio: NDArray[_Sample],
    rate: int,
    *,
    model: Suppressor | None = None,
    max_attenuation_db: float | None = None,
    auto_gain: bool = False,
    target_level_dbfs: float = ...,
) -> NDArray[_Sample]: ...
@overload
def denoise(
    audio: _Pcm,
    rate: int,
    *,
    model: Suppressor | None = None,
    max_attenuation_db: float | None = None,
    auto_gain: bool = False,
    target_level_dbfs: float = ...,
) -> bytes: ...

@type_check_only
class _Filter:
    frozen: bool
    @property
    def weights(self) -> NDArray[Any]: ...
    @weights.setter
    def weights(self, weights: ArrayLike) -> None: ...
    def reset(self) -> None: ...

@final
class AdaptiveFilter(_Filter):
    def __new__(
        cls,
        taps: int,
        rule: _Rule | Literal["block"] = "nlms",
        *,
        dtype: DTypeLike | None = None,
        weights: ArrayLike | None = None,
        **settings: Unpack[_Settings],
    ) -> Self: ...
    def process(self, input: ArrayLike, desired: ArrayLike | None = None) -> NDArray[Any]: ...
    def process_with_history(
        self, input: ArrayLike, desired: ArrayLike, interval: int = 1
    ) -> tuple[NDArray[Any], NDArray[Any]]: ...
    def adapt(self, input: complex | np.number[Any], desired: complex | np.number[Any]) -> Any: ...
    @property
    def taps(self) -> NDArray[Any]: ...
    @taps.setter
    def taps(self, taps: ArrayLike) -> None: ...

@final
class Adaline(_Filter):
    def __new__(
        cls,
        inputs: int,
        rule: _Rule = "nlms",
        *,
        dtype: DTypeLike | None = None,
        weights: ArrayLike | None = None,
        **settings: Unpack[_Settings],
    ) -> Self: ...
    def process(self, inputs: ArrayLike, desired: ArrayLike | None = None) -> NDArray[Any]: ...
    def process_with_history(
        self, inputs: ArrayLike, desired: ArrayLike, interval: int = 1
    ) -> tuple[NDArray[Any], NDArray[Any]]: ...
    def adapt(self, input: ArrayLike, desired: complex | np.number[Any]) -> Any: ...

@final
class Predictor(_Filter):
    def __new__(
        cls,
        ahead: int = 1,
        taps: int = ...,
        rule: _Rule = "rls",
        *,
        weights: ArrayLike | None = None,
        **settings: Unpack[_Settings],
    ) -> Self: ...
    def process(self, signal: ArrayLike) -> NDArray[np.float32]: ...
    def process_with_history(
        self, signal: ArrayLike, interval: int = 1
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
    def adapt(self, sample: float | np.floating[Any]) -> np.float32: ...
    @property
    def ar_coefficients(self) -> NDArray[np.float32]: ...

def stable_step_size(input: ArrayLike, taps: int) -> float: ...

@final
class Beamformer:
    def __new__(
        cls,
        positions: ArrayLike,
        rate: int,
        *,
        direction: float | None = None,
        fixed: bool = False,
        delay_and_sum: bool = False,
    ) -> Self: ...
    @overload
    def process(self, microphones: NDArray[_Sample]) -> NDArray[_Sample]: ...
    @overload
    def process(self, microphones: _Pcm) -> bytes: ...
    @property
    def direction(self) -> float | None: ...
    @property
    def latency_samples(self) -> int: ...
    def gain_db(self, degrees: float, frequency_hz: float) -> float: ...

@final
class Suppressor:
    @staticmethod
    def load(path: _Path) -> Suppressor: ...

@final
class SavedFilter:
    @staticmethod
    def load(path: _Path) -> SavedFilter: ...
    def save(self, path: _Path) -> None: ...
    @property
    def rate(self) -> int | None: ...
    @property
    def taps(self) -> list[NDArray[np.float32]]: ...
    @property
    def delays(self) -> list[int]: ...
    def apply(self, signal: ArrayLike, channel: int = 0) -> NDArray[np.float32] | NDArray[np.float64]: ...

def reproduce(
    input: ArrayLike, target: ArrayLike, rate: int | None = None, *, taps: int | None = None, delay: int | None = None
) -> tuple[NDArray[np.float32] | NDArray[np.float64], SavedFilter, float]: ...
def remove_tones(signal: ArrayLike, rate: int) -> NDArray[np.float32] | NDArray[np.float64]: ...
def _train(
    kind: str,
    inputs: ArrayLike,
    targets: ArrayLike,
    names: list[str] | None,
    classes: list[str],
    settings: dict[str, Any],
) -> Model: ...

@final
class Model:
    def __new__(cls, data: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def save(self, path: _Path) -> None: ...
    @staticmethod
    def load(path: _Path) -> Model: ...
    @property
    def kind(self) -> Literal["adaline", "backprop", "madaline"]: ...
    @property
    def input_names(self) -> list[str]: ...
    @property
    def classes(self) -> list[str]: ...
    def outputs(self, inputs: ArrayLike) -> NDArray[np.float64]: ...
    def predict(self, inputs: ArrayLike) -> NDArray[Any]: ...
