"""The command line: `python -m vortex_mlir evaluate MODEL TEXT FLOW...`."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ._trace import FlowError
from .compiler import choose_device, get_context
from .flow import build_vflow, vFlow
from .flow.loader import load_flows, locate


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m vortex_mlir")
    summary = "measure how well flows choose pages for a model and a text"
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "evaluate",
        help=summary,
        description=summary,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = command.add_argument
    add("model", help="a Hugging Face model's name or folder")
    add("text", type=Path, help="a text file")
    add("flows", nargs="+", metavar="flow", help="a built-in flow, FILE.py, or FILE.py:NAME")
    add("--budgets", type=int, nargs="+", default=[2, 4, 8, 16, 32], help="values of topk_val")
    add("--tokens", type=int, default=2048, help="the most tokens of the text to use")
    add("--steps", type=int, default=64, help="how many of those, at the end, are decoded")
    add("--page-size", type=int, default=16, help="tokens in a page")
    add(
        "--reserved",
        type=int,
        nargs=2,
        default=[1, 1],
        help="first and last pages that always stay",
    )
    add("--dense-layers", type=int, nargs="*", default=[], help="layers that stay dense")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add(
        "--dtype",
        default="float32",
        choices=["float32", "bfloat16", "float16"],
        help="of the model",
    )
    add("--no-baselines", action="store_true", help="leave out the recent and the best pages")
    add("--plot", type=Path, default=Path("evaluate.png"), help="where the plot goes")
    return parser.parse_args(argv)


def _build_flows(specifications: Sequence[str]) -> dict[str, vFlow]:
    """Flows by their names, or by FILE.py:NAME where two have one name."""
    found = []
    for text in dict.fromkeys(specifications):
        file, _, name = text.rpartition(".py:")
        if file:
            found.append((name, text, build_vflow(name, user_file=f"{file}.py")))
        elif not text.endswith(".py"):
            found.append((text, text, build_vflow(text)))
        elif classes := load_flows(text):
            found += [(name, f"{text}:{name}", flow()) for name, flow in classes.items()]
        else:
            raise ValueError(f'{text} has no flow that is named by @vx.flow.register("NAME")')
    names = [name for name, _, _ in found]
    return {name if names.count(name) == 1 else full: flow for name, full, flow in found}


def _evaluate(options: argparse.Namespace) -> None:
    flows, device = _build_flows(options.flows), choose_device(options.device)
    try:
        text = options.text.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"{options.text} is not UTF-8 text: {error}") from None
    if options.tokens < 2:
        raise ValueError(f"--tokens must be at least 2, but is {options.tokens}")

    from .evaluate import evaluate, format_table, plot  # isort: split

    from matplotlib.backend_bases import FigureCanvasBase
    from transformers import AutoModelForCausalLM, AutoTokenizer

    # The run takes minutes, so what would lose its plot is refused first.
    formats = FigureCanvasBase.get_supported_filetypes()
    if options.plot.suffix.lower()[1:] not in formats:
        raise ValueError(f"--plot must end in one of {', '.join(formats)}, but is {options.plot}")
    if options.plot.is_dir() or not os.access(options.plot.parent, os.W_OK):
        raise ValueError(f"cannot write the plot to {options.plot}")

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(text, truncation=True, max_length=options.tokens).input_ids
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype).to(device)
    results = evaluate(
        model,
        tokens,
        flows,
        sorted(set(options.budgets)),
        steps=options.steps,
        dense_layers=options.dense_layers,
        baselines=not options.no_baselines,
        page_size=options.page_size,
        reserved_bos=options.reserved[0],
        reserved_eos=options.reserved[1],
    )
    title = (
        f"{options.model} on {get_context(device).name}: the last {options.steps} of {len(tokens)} "
        f"tokens, in pages of {options.page_size}"
    )
    print(f"{title}\n\n{format_table(results)}\n")
    plot(results, options.plot, title)
    print(f"The plot is in {options.plot}")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _evaluate(_parse(argv))
    except (ImportError, OSError, RuntimeError, TypeError, ValueError) as error:
        origin = None if isinstance(error, FlowError) else locate(error)
        print(f"error: {FlowError(str(error), origin) if origin else error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
