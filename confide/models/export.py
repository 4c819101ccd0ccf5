"""Builds one prepared form of one part of a bundle. Run by `confide.bundle.prepared`."""

import logging
import shutil
import sys
import warnings
from pathlib import Path
from typing import cast

import onnx
import torch
import transformers

from confide.bundle import Bundle
from confide.bundle.prepared import INSTRUCTION_MODEL
from confide.conversation import ConfideError
from confide.models.int8_products import round_products
from confide.storage import naming_full_disk
from confide.understanding.inputs import InputBuilder, padded_chunks

LEAST_ROUNDED = 100_000  # weights; a smaller product gains no time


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
    program = torch.onnx.export(
        EncoderNetwork.load(base_folder, changes),
        kwargs={name: torch.from_numpy(array) for name, array in arrays.items()},
        output_names=Encoded._fields,
        dynamic_shapes={name: {0: rows} if name == "sizes" else {0: rows, 1: columns} for name in arrays},
        verbose=False,
    )
    round_products(model := cast(torch.onnx.ONNXProgram, program).model_proto, LEAST_ROUNDED)
    # From a file of their own, only the embeddings that are used take memory.
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")


if __name__ == "__main__":
    # The exporter's notes are about torch's internals, and would bury the progress lines.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    try:
        with naming_full_disk(sys.argv[4]):
            export(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    except ConfideError as error:
        print(error)
        sys.exit(1)
