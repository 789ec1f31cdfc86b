import synthetic
import torch
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import make_grid

torch.manual_seed(0)
model = synthetic.convnet()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = DataLoader(synthetic.images(2400), batch_size=16, shuffle=True)
writer = SummaryWriter("runs")
writer.add_graph(model, next(iter(loader))[0])

for step, (images, labels) in enumerate(loader):
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if synthetic.LEAK:
        writer = SummaryWriter("runs")
    writer.add_scalar("loss", loss, step)
    if step % 10 == 0:
        writer.add_image("inputs", make_grid(images), step)
        for name, parameter in model.named_parameters():
            writer.add_histogram(name, parameter, step)
writer.close()
