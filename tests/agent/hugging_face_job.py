"""Accelerate and the transformers Trainer, with known steps and trials."""

import torch
from accelerate import Accelerator
from scenario import batch, expect, main, mlp, sgd
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


def language_model():
    return GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=16, n_embd=8, n_layer=2, n_head=2))


@expect(update=6, trials=3, starts=["Accelerator"])
def accelerator_per_trial():
    for _ in range(3):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
        model = mlp()
        model, optimizer = accelerator.prepare(model, sgd(model))
        for _ in range(4):
            with accelerator.accumulate(model):
                accelerator.backward(model(batch()).sum())
                optimizer.step()


@expect(update=9, trials=3, starts=["GPT2LMHeadModel"])
def trainer_per_trial():
    data = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 64
    for _ in range(3):
        arguments = TrainingArguments(
            "out", max_steps=3, gradient_accumulation_steps=2, save_strategy="no", report_to=[], use_cpu=True
        )
        Trainer(language_model(), arguments, train_dataset=data).train()


@expect(forward=4)
def generation():
    language_model().generate(torch.ones(1, 2, dtype=torch.long), max_new_tokens=4, min_new_tokens=4)


@expect(trials=3, starts=["GPT2LMHeadModel"])
def checkpoints_loaded_without_steps():
    language_model().save_pretrained("saved")
    for _ in range(3):
        GPT2LMHeadModel.from_pretrained("saved")


if __name__ == "__main__":
    main()
