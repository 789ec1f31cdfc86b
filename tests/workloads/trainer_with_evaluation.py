import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
config = BertConfig(
    vocab_size=256, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64
)
data = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(256, (160, 16))]
arguments = TrainingArguments(
    "out",
    max_steps=80,
    logging_steps=5,
    eval_strategy="steps",
    eval_steps=20,
    save_steps=20,
    save_total_limit=1,
    report_to=[],
    use_cpu=True,
)
Trainer(
    BertForSequenceClassification(config),
    arguments,
    train_dataset=data[:128],
    eval_dataset=data[128:],
    compute_metrics=lambda result: {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()},
).train()
