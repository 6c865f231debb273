"""What can be drawn on a spectrum, and what is unless one chooses."""

from typing import NamedTuple


class Layer(NamedTuple):
    """`colour` is the theme's name for that of its legend."""

    title: str
    key: str
    hint: str
    colour: str = ""


LAYERS = {
    "arms": Layer("Arms", "A", "Arms apart, or merged"),
    "pixels": Layer("Pixels", "P", "Unsmoothed pixels"),
    "noise": Layer("Noise", "N", "Noise (1σ, after smoothing)", "muted"),
    "masks": Layer("Masks", "K", "Masked pixels", "faint"),
    "model": Layer("Model", "M", "Redrock's model", "text"),
    "continuum": Layer("Continuum", "C", "Quasar continuum, with its 1σ band", "orange"),
    "flagged": Layer("Flagged", "F", "Absorption that the continuum ignores", "orange"),
    "absorbers": Layer("Absorbers", "D", "BAL troughs, damped systems and doublets", "red"),
    "emission": Layer("Emission", "E", "Emission lines"),
    "absorption": Layer("Absorption", "B", "Absorption lines"),
    "minor": Layer("Minor", "L", "Minor lines too"),
    "sky": Layer("Sky", "S", "Sky lines", "yellow"),
    "inset": Layer("Inset", "I", "Zoom inset, which follows the pointer"),
}
USUAL_LAYERS = "arms,pixels,noise,masks,model,continuum,emission,absorbers"
USUAL_SMOOTHING = 4.0  # Å
