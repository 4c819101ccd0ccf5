"""The look of the page. Colours are the theme's, so that dark mode follows."""

import gradio as gr

# The default grey of hints and placeholders is too faint to read.
THEME = gr.themes.Default(primary_hue="teal").set(
    body_text_color_subdued="*neutral_600",
    input_placeholder_color="*neutral_500",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
)

CSS = """
.html-container { padding: 0 !important; }
.html-container p { margin: 2px 0; white-space: pre-wrap; overflow-wrap: anywhere; }
.html-container h4 { margin: 0 0 2px; font-size: 0.8rem; font-weight: 600; color: var(--primary-700); }
.dark .html-container h4 { color: var(--primary-300); }
.html-container .note { color: var(--body-text-color-subdued); font-size: 0.85rem; }
.html-container .alert { border-left: 3px solid #d97706; padding: 2px 8px; margin: 6px 0; }

#transcript .icon-button-wrapper { display: none; } /* a second Clear, over the first message */
.bubbles { display: flex; flex-direction: column; gap: 4px; margin: 6px 0; }
.bubbles p { max-width: 85%; padding: 6px 12px; border-radius: 10px; border: 1px solid var(--border-color-primary); }
.bubbles .user { align-self: end; background: var(--color-accent-soft); border-color: var(--border-color-accent); }
.bubbles .assistant { align-self: start; background: var(--background-fill-secondary); }
.bubbles .system { align-self: center; font-style: italic; border-style: dashed; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 8px; margin: 0 0 8px; }
.columns section, .why details { border: 1px solid var(--border-color-primary); border-radius: 8px; padding: 6px 12px; }
.tab-container button.selected { color: var(--body-text-color) !important; font-weight: 600; }
.answers label { padding: 6px 8px !important; }

.why { font-size: 0.85rem; line-height: 1.35; }
/* Reversed, so that the list reads in the conversation's order and stays scrolled to the newest card. */
.why .cards { display: flex; flex-direction: column-reverse; gap: 4px; max-height: 68vh; overflow-y: auto; }
.why summary { cursor: pointer; font-weight: 600; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.why section { margin-top: 6px; }
.why details > section { display: grid; grid-template-columns: 6.2em minmax(0, 1fr); gap: 8px; align-items: baseline; }
.why .halves { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); column-gap: 12px; }
.why .bar { display: flex; justify-content: space-between; gap: 6px; margin: 2px 0; padding: 1px 6px;
  border-radius: 4px; overflow-wrap: anywhere; background: linear-gradient(to right,
  rgb(20 184 166 / 0.45) calc(var(--share) * 100%), rgb(128 128 128 / 0.1) 0); }
.why .chip { display: inline-block; margin: 1px 4px 1px 0; padding: 0 6px; border-radius: 4px;
  background: rgb(128 128 128 / 0.14); }
.why .moved { width: 100%; margin: 0 0 8px; table-layout: fixed; font-size: 0.8rem; }
.why .moved, .why .moved :is(tr, th, td) { border: 0 !important; }
.why .moved :is(th, td) { padding: 2px 0 !important; text-align: center; font-weight: 400; }
.why .moved th:first-child { width: 10em; }
.why .moved td { background: rgb(20 184 166 / calc(0.06 + var(--share, 0) * 0.7)); }

@media (max-width: 640px) { .why .cards { max-height: none; } }
"""
