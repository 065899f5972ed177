"""Three pretrained models, each traced and converted once with dynamic sizes, then asked about real data.

The weights, about 700 MB, come from the Hugging Face Hub.
"""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

Function = Callable[..., torch.Tensor]


class Converter:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder

    def __call__(self, name: str, module: torch.nn.Module, example: tuple[torch.Tensor, ...], *specs: str) -> Function:
        """Traces, converts and verifies `module`, and gives a function that runs the result."""
        source, converted = self.folder / f"{name}.pt", self.folder / f"{name}.lks"
        torch.jit.trace(module, example, check_trace=False).save(source)
        subprocess.run([self.program, "convert", source, *(f"--input={spec}" for spec in specs)], check=True)

        def run(*inputs: torch.Tensor) -> torch.Tensor:
            given, result = self.folder / "in.safetensors", self.folder / "out.safetensors"
            save_file({str(position): tensor for position, tensor in enumerate(inputs)}, given)
            subprocess.run([self.program, "run", converted, "--inputs", given, "-o", result, "--quiet"], check=True)
            return load_file(result)["0"].clone()

        return run


class Logits(torch.nn.Module):
    """A trace needs positional tensors in, and a tensor out."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask).logits


def convert_text_model(convert: Converter, name: str, model: Any) -> list[Function]:
    """The model in PyTorch, and converted."""
    module = Logits(model).eval()
    # The example has padding, since a trace keeps only the branches that its example takes.
    example = torch.randint(1000, (2, 8)), torch.tensor([[1] * 8, [1] * 6 + [0] * 2])
    specs = f"ids=i64[batch=2,length=8]:0..{model.config.vocab_size}", "mask=i64[batch,length]:1..2"
    return [module, convert(name, module, example, *specs)]


def classify_picture(convert: Converter, picture: Path) -> list[str]:
    model = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    native = convert("resnet50", model, (torch.randn(2, 3, 224, 224),), "f32[batch=2,3,224,224]")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    image = transform(Image.open(picture).convert("RGB")).unsqueeze(0)
    return [timm.data.ImageNetInfo().index_to_description(int(side(image).argmax())) for side in (model, native)]


def judge_sentences(convert: Converter, sentences: list[str]) -> list[str]:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    sides = convert_text_model(convert, "distilbert", model)
    labels = (side(tokens.input_ids, tokens.attention_mask).argmax(1).tolist() for side in sides)
    return [", ".join(model.config.id2label[label] for label in chosen) for chosen in labels]


def continue_text(convert: Converter, prompt: str, length: int) -> list[str]:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = []
    for side in convert_text_model(convert, "distilgpt2", model):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        for _ in range(length):
            ids = torch.cat([ids, side(ids, torch.ones_like(ids))[:, -1:].argmax(2)], dim=1)
        texts.append(tokenizer.decode(ids[0]))
    return texts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the lockstep program")
    parser.add_argument("folder", type=Path, help="where the models and the .lks files go")
    parser.add_argument("picture", type=Path, help="a photograph to classify")
    arguments = parser.parse_args()
    if not arguments.picture.is_file():
        parser.error(f"there is no file {arguments.picture}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # PyTorch has much to say about tracing.
    torch.set_grad_enabled(False)

    convert = Converter(arguments.program, arguments.folder)
    answers = {
        "ResNet-50": classify_picture(convert, arguments.picture),
        "DistilBERT": judge_sentences(
            convert, ["A gorgeous, witty film.", "Two hours that I will never get back.", "Dull."]
        ),
        "DistilGPT2": continue_text(convert, "The best way to learn a language is", length=6),
    }
    for name, (expected, got) in answers.items():
        print(f"\n{name}\n  PyTorch:  {expected}\n  Lockstep: {got}")
    return 0 if all(expected == got for expected, got in answers.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
