"""Builds one prepared form of one part of a bundle. Run by `confide.bundle.prepared`."""

import logging
import shutil
import sys
import warnings
from pathlib import Path

import torch
import transformers

from confide.bundle import Bundle
from confide.bundle.prepared import INSTRUCTION_MODEL
from confide.conversation import ConfideError
from confide.understanding.inputs import InputBuilder, padded_chunks


def export(source: str, part: str, form: str, folder: Path) -> None:
    bundle = None if part == INSTRUCTION_MODEL else Bundle.open(source)
    base_folder = bundle.base(part).folder() if bundle else Path(source)
    for file in [base_folder / "config.json", *base_folder.glob("*token*.json")]:
        shutil.copyfile(file, folder / file.name)
    if bundle and form == "onnx":
        _export_encoder(base_folder, bundle.file(part, "encoder.safetensors"), folder)
        return
    from confide.models.chat_template import write_template
    from confide.models.retnref.adapter import load_base, merged_model
    from confide.models.retnref.int8_graph import write_int8_graph

    if not bundle:
        write_template(base_folder, folder)
    if form == "int8":
        write_int8_graph(merged_model(bundle) if bundle else load_base(base_folder), folder)
    elif bundle:
        merged_model(bundle).save_pretrained(folder)
    else:  # a large model's weights are not worth a copy
        for file in base_folder.glob("model*.safetensors*"):
            (folder / file.name).symlink_to(file.resolve())


def _export_encoder(base_folder: Path, changes: Path, folder: Path) -> None:
    from confide.models.encoder.network import Encoded, EncoderNetwork

    builder = InputBuilder(base_folder)
    _, arrays = next(padded_chunks([builder.candidate("Hi"), builder.candidate("How was your day?")], 2))
    rows, columns = torch.export.Dim("rows"), torch.export.Dim.DYNAMIC
    torch.onnx.export(
        EncoderNetwork.load(base_folder, changes),
        kwargs={name: torch.from_numpy(array) for name, array in arrays.items()},
        f=folder / "model.onnx",
        output_names=Encoded._fields,
        dynamic_shapes={name: {0: rows} if name == "sizes" else {0: rows, 1: columns} for name in arrays},
        verbose=False,
    )


if __name__ == "__main__":
    # The exporter's notes are about torch's internals, and would bury the progress lines.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    try:
        export(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    except ConfideError as error:
        print(error)
        sys.exit(1)
