"""The persona and decoding controls, and the request that they make."""

import gradio as gr
from gradio.components import Component

from confide.ratings.records import Messages, with_persona
from ui.client import Request
from ui.events import Values


class Settings:
    def __init__(self) -> None:
        with gr.Accordion("Persona and decoding", open=False):
            self._persona = gr.Textbox(label="Persona", placeholder="You are Mo, a retired bus driver.", max_lines=4)
            with gr.Row():
                self._temperature = _slider("Temperature", 0, 2, 0, 0.05, "0 is greedy, unless Best of is above 1")
                self._top_p = _slider("Top-p", 0.05, 1, 1, 0.05, "The share of likely words to draw from")
                self._best_of = _slider("Best of", 1, 20, 1, 1, "Samples to draw and rank")
            with gr.Row():
                self._min_tokens = _slider("Fewest tokens", 0, 256, 0, 1, "0 takes the predicted length")
                self._max_tokens = _slider("Most tokens", 1, 256, 96, 1, "The reply is cut here")
                self._seed = _slider("Seed", 0, 9999, 0, 1, "0 draws a new one each time")
        self.inputs: set[Component] = {each for each in vars(self).values() if isinstance(each, Component)}

    def request(self, values: Values, model: str, messages: Messages) -> Request:
        persona = (values[self._persona] or "").strip()
        optional = {
            "temperature": values[self._temperature],
            "min_tokens": values[self._min_tokens],
            "seed": values[self._seed],
            "best_of": values[self._best_of] if values[self._best_of] != 1 else None,
        }
        return {
            "model": model,
            "messages": with_persona(persona, messages),
            "top_p": values[self._top_p],
            "max_tokens": values[self._max_tokens],
        } | {name: value for name, value in optional.items() if value}


def _slider(label: str, low: float, high: float, value: float, step: float, info: str) -> gr.Slider:
    return gr.Slider(low, high, value, step=step, label=label, info=info, min_width=220)
