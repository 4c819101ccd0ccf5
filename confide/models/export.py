"""Builds one prepared form of one part of a bundle. Run by `confide.bundle.prepared`."""

import logging
import shutil
import sys
import warnings
from pathlib import Path

import torch
import transformers

from confide.bundle import Bundle
from confide.conversation import ConfideError
from confide.understanding.inputs import InputBuilder, padded_chunks


def export(bundle: Bundle, part: str, form: str, folder: Path) -> None:
    base_folder = bundle.base(part).folder()
    for file in [base_folder / "config.json", *base_folder.glob("*token*.json")]:
        shutil.copyfile(file, folder / file.name)
    if part == "generator":
        from confide.models.retnref.adapter import merged_model
        from confide.models.retnref.int8_graph import write_int8_graph

        if form == "int8":
            write_int8_graph(merged_model(bundle), folder)
        else:
            merged_model(bundle).save_pretrained(folder)
    else:
        _export_encoder(base_folder, bundle.file(part, "encoder.safetensors"), folder)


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
        export(Bundle.open(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    except ConfideError as error:
        print(error)
        sys.exit(1)
