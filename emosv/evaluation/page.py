"""An HTML page from a package's template, in which users' text stays text."""

import jinja2


def render_page(package: str, **values: object) -> str:
    """Fill in the package's report.html."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("report.html").render(values)
