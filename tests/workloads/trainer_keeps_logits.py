import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class AccuracyTrainer(Trainer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.train_logits = []

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        self.train_logits.append(outputs.logits.detach())
        return (outputs.loss, outputs) if return_outputs else outputs.loss


torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=256, n_positions=32, n_embd=32, n_layer=2, n_head=2))
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(256, (256, 16))]
arguments = TrainingArguments(
    "out", max_steps=60, per_device_train_batch_size=4, save_strategy="no", report_to=[], use_cpu=True
)
trainer = AccuracyTrainer(model, arguments, train_dataset=data)
trainer.train()
