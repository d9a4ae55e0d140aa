import adaline
import numpy as np
import pytest

RATE = 16_000
# A wave from 60 degrees reaches each microphone one sample before the preceding one.
POSITIONS_M = np.array([-1, 0, 1]) * 2 * 343 / RATE


@pytest.mark.parametrize("positions", [POSITIONS_M, [(x, 1) for x in POSITIONS_M]])
def test_the_talker_is_located_and_passes_undistorted(positions, call):
    speech = call[1][: 3 * RATE] / 32768
    microphones = np.stack([np.roll(speech, shift) for shift in (1, 0, -1)], axis=1)
    beamformer = adaline.Beamformer(positions, RATE)
    assert beamformer.direction is None
    output = np.concatenate([beamformer.process(chunk) for chunk in np.array_split(microphones, 7)])
    error = (output - np.roll(speech, beamformer.latency_samples))[2 * RATE :]
    assert beamformer.direction == pytest.approx(60, abs=1)
    assert np.std(error) < 0.1 * np.std(speech[2 * RATE :])


def test_a_fixed_delay_and_sum_beam_has_the_theoretical_pattern():
    beamformer = adaline.Beamformer(POSITIONS_M, RATE, direction=90, fixed=True, delay_and_sum=True)
    assert beamformer.process(bytes(2 * 3 * 2000)) == bytes(2 * 2000)
    expected_db = 20 * np.log10((1 + 2 * np.cos(2 * np.pi * 4000 / RATE)) / 3)
    assert beamformer.gain_db(60, 4000) == pytest.approx(expected_db, abs=0.01)


def test_invalid_argument_error_names_the_cause():
    with pytest.raises(ValueError, match="needs a direction"):
        adaline.Beamformer(POSITIONS_M, RATE, fixed=True)
    with pytest.raises(ValueError, match="4 columns"):
        adaline.Beamformer(np.zeros((2, 4)), RATE)
    with pytest.raises(ValueError, match="2 channels, expected 3"):
        adaline.Beamformer(POSITIONS_M, RATE).process(np.zeros((10, 2)))
