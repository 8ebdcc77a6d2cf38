"""The site's navigation, by reader. The build fails for a page that is in no group."""

# Pages by their place in the site, which `pages.place` gives. `Title <page>` overrides the page's own title.
GROUPS = {
    "Using the kernels": ["install", "windows", "models", "kernels", "attention"],
    "Tutorials": ["tutorials/first-kernel", "tutorials/faster-gemm", "tutorials/finding-a-race"],
    "Writing kernels": [
        "language", "control-flow", "layouts", "cooperative", "external-code", "gfx1250", "torch-operators",
        "types", "repository/examples/README",
    ],
    "Running and shipping": ["runtime", "caching", "settings", "toolchain", "ahead-of-time"],
    "Testing without a GPU": ["emulator", "sanitizer", "emulating-scripts"],
    "Making kernels fast": ["timing", "autotuning", "performance"],
    "Coming from AMD's FlyDSL": ["compatibility", "conformance"],
    "Reference": ["reference"],
    "Changing the project": [
        "contributing/index", "contributing/architecture", "contributing/workspace", "contributing/testing",
        "contributing/new-chip", "contributing/library", "contributing/runtime", "contributing/toolchain",
        "contributing/emulator", "contributing/real-hip", "contributing/upstream", "contributing/releasing",
    ],
    "The repository": ["README <repository/README>", "CONTRIBUTING <repository/CONTRIBUTING>"],
}  # fmt: skip
