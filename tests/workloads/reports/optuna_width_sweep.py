import argparse

import optuna
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--trials", type=int, default=20)
parser.add_argument("--attach", choices=["weights", "score"], default="weights")
parser.add_argument("--jobs", type=int, default=1)
args = parser.parse_args()
optuna.logging.set_verbosity(optuna.logging.WARNING)
torch.manual_seed(0)
x = torch.randn(256, 256)
y = (x[:, 0] > 0).long()


def objective(trial):
    width = trial.suggest_int("width", 256, 2048, log=True)
    model = torch.nn.Sequential(torch.nn.Linear(256, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
    optimizer = torch.optim.AdamW(model.parameters(), trial.suggest_float("lr", 1e-4, 1e-2, log=True))
    for step in range(30):
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        trial.report(loss.item(), step)
        if trial.should_prune():
            break
    trial.set_user_attr("result", model.state_dict() if args.attach == "weights" else loss.item())
    return loss.item()


study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner(n_warmup_steps=5)
)
study.optimize(objective, n_trials=args.trials, n_jobs=args.jobs)
print(study.best_params, "mean width", sum(t.params["width"] for t in study.trials) / args.trials)
