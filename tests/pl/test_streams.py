import numpy as np
from matplotlib.figure import Figure

from cytotempo.pl._streams import streamlines

PLACES = np.arange(41) + 1j * np.arange(41)[:, None]
CENTRE = 20 + 20j


def test_lines_circle_with_a_whirl_and_stay_where_it_is_shown():
    radii = np.abs(PLACES - CENTRE)
    lines = streamlines(1j * (PLACES - CENTRE), (radii > 8) & (radii < 18))
    assert len(lines) > 10
    for line in lines:
        around = line - CENTRE
        assert np.ptp(np.abs(around)) < 0.05 and 8 < abs(around[0]) < 18
        assert (np.angle(around[1:] / around[:-1]) > 0).all()
    squares = [set(np.round(line)) for line in lines]
    assert sum(map(len, squares)) == len(set.union(*squares))


def test_lines_end_at_a_sink_and_a_still_field_has_none():
    everywhere = np.ones(PLACES.shape, bool)
    lines = streamlines(CENTRE - PLACES, everywhere)
    assert lines and all((np.diff(np.abs(line - CENTRE))[:-1] < 0).all() for line in lines)  # the last may overshoot
    assert streamlines(0 * PLACES, everywhere) == streamlines(PLACES, ~everywhere) == []


def test_lines_are_those_of_matplotlib():
    flow, grid = np.exp(1j * (np.sin(PLACES.real / 6) + PLACES.imag / 20)), np.arange(41)
    axes = Figure().add_subplot()
    for line in streamlines(flow, np.ones(flow.shape, bool))[:3]:
        start = [(line[0].real, line[0].imag)]
        drawn = axes.streamplot(
            grid, grid, flow.real, flow.imag, 5, start_points=start, integration_direction="forward"
        )
        theirs = np.concatenate(drawn.lines.get_segments()) @ [1, 1j]
        assert np.abs(line[1:-1, None] - theirs).min(axis=1).max() < 0.2  # its points are 0.27 apart
