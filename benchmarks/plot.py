from matplotlib.figure import Figure


def plot(timings, path):
    figure = Figure(figsize=(9, 0.6 + 0.38 * len(timings)), layout="constrained")
    names = list(timings)[::-1]
    colours = ["#2563eb" if name.startswith("bus") else "#9ca3af" for name in names]
    panels = [("Decisions a second, 64 at once", "rate", "{:,.0f}"), ("Median ms, one at a time", "p50", "{:.2f}")]
    for axes, (title, figure_name, form) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        bars = axes.barh(names, [getattr(timings[name], figure_name) for name in names], color=colours)
        axes.bar_label(bars, fmt=form, padding=4)
        axes.set(title=title, xticks=[])
        axes.margins(x=0.18)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=130)
