"""The unit of training speed: one eager float32 SGD step of a plain ResNet-18 on 64 images of 32 px."""

import statistics
import time

import torch
from torch import nn
from torchvision.models import resnet18


def plain_resnet(classes: int = 10) -> nn.Module:
    net = resnet18(num_classes=classes)
    net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return net


def yardstick(device: str = "cpu", steps: int = 8, warm_up: int = 2) -> float:
    """Median seconds. Run it in a process that has not used twf, which tunes the allocator."""
    net = plain_resnet().to(device)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    images, labels = torch.randn(64, 3, 32, 32, device=device), torch.randint(10, (64,), device=device)
    seconds = []
    for _ in range(warm_up + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()  # waits for the device
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[warm_up:])
