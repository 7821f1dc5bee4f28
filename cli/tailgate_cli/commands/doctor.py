"""The command that examines an instrumentation."""

from tailgate_cli.options import Format, Output, Reading


def doctor(reading: Reading, format: Format = "table", output: Output = None) -> None:
    """Say what is wrong with the instrumentation, worst first, and how to fix each."""
    from tailgate_analysis.health import diagnose
    from tailgate_cli.output.document import Block, Heading, Styled, show, show_json

    traffic = reading.traffic()
    found, simulated = diagnose(traffic), traffic.scope.simulated
    if format == "json":
        problems = [{"problem": each.what, "fix": each.remedy} for each in found.problems]
        show_json(
            {"requests": found.requests, "simulated": simulated, "problems": problems}, output
        )
        return
    label = " (simulated data)" if simulated else ""
    blocks: list[Block] = [Styled(f"{found.headline}{label}.", "bold")]
    for number, problem in enumerate(found.problems, 1):
        blocks += [Heading(f"{number}. {problem.what}."), problem.remedy]
    show(blocks, format, output)
