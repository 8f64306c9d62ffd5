"""Models for delegates other than XNNPACK, and a GPU to run them on."""

from tests.rig import tools

# The expression stands on this line of the source.
LINE = 10


def source(expression="x"):
    """Two linear layers, with an expression of `x` between them."""
    return f"""\
        import torch

        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16)

            def forward(self, x):
                x = torch.sigmoid(self.first(x))
                x = {expression}
                return self.second(x)

        def build():
            return Model(), (torch.randn(4, 16),)
    """


def for_backend(pte, backend, destination):
    """A copy that calls another backend in XNNPACK's place. The name must be as long, so that no offset moves."""
    assert len(backend) == len("XnnpackBackend")
    destination.write_bytes(pte.read_bytes().replace(b"XnnpackBackend", backend.encode()))
    return destination


def software_gpu():
    """The variables that make the SwiftShader of the rig's Chromium the only Vulkan device."""
    tools.require((tools.RIG / "browser.stamp").exists(), "the software GPU needs Debian 12, and `make setup`")
    folder = (tools.BROWSER / "usr/lib/chromium").resolve()
    return {"VK_DRIVER_FILES": str(folder / "vk_swiftshader_icd.json"), "LD_LIBRARY_PATH": str(folder)}
