"""Write a policy as an ONNX file."""

from agents.export.config import ExportConfig
from taxi_il.utils.command import run_command


def export(config: ExportConfig) -> None:
    # Imported here so that --help does not wait for torch.
    from agents.export.onnx_file import export_policy

    print(export_policy(config.run[0], **config.model_dump(exclude={"run"})))


def main(words: list[str] | None = None, prog: str | None = None) -> None:
    run_command(ExportConfig, export, words, prog)


if __name__ == "__main__":
    main()
