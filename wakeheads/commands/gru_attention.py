"""A bidirectional GRU whose middle frame queries all frames through four attention heads."""

from torch import Tensor, nn

UNITS, HEADS = 128, 4


class GruAttention(nn.Module):
    def __init__(self, input_dim: int, classes: int) -> None:
        super().__init__()
        layers = [
            layer
            for inputs, outputs in ((1, 10), (10, 1))
            for layer in (nn.Conv2d(inputs, outputs, (5, 1), padding=(2, 0)), nn.ReLU(), nn.BatchNorm2d(outputs))
        ]
        self.convolutions = nn.Sequential(*layers)
        self.gru = nn.GRU(input_dim, UNITS, num_layers=2, batch_first=True, bidirectional=True)
        self.queries = nn.Linear(2 * UNITS, HEADS * 2 * UNITS)
        self.output = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(HEADS * 2 * UNITS, 64), nn.ReLU(), nn.Linear(64, classes)
        )

    def forward(self, x: Tensor) -> Tensor:
        frames, _ = self.gru(self.convolutions(x[:, None])[:, 0])
        queries = self.queries(frames[:, frames.shape[1] // 2]).unflatten(1, (HEADS, -1))
        return self.output(((queries @ frames.mT).softmax(dim=2) @ frames).flatten(1))
