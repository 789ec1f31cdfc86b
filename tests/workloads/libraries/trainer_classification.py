import synthetic
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments, set_seed


def accuracy(result):
    return {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()}


set_seed(0)
tokenizer = synthetic.tokenizer()
arguments = TrainingArguments(
    "out",
    num_train_epochs=3,
    per_device_train_batch_size=16,
    learning_rate=1e-3,
    logging_steps=10,
    eval_strategy="epoch",
    save_strategy="epoch",
    load_best_model_at_end=True,
    report_to="none",
)
trainer = Trainer(
    model=synthetic.bert(tokenizer),
    args=arguments,
    train_dataset=synthetic.encoded_reviews(tokenizer, 640),
    eval_dataset=synthetic.encoded_reviews(tokenizer, 128, seed=1),
    processing_class=tokenizer,
    data_collator=DataCollatorWithPadding(tokenizer),
    compute_metrics=accuracy,
)
trainer.train()
print(trainer.evaluate(synthetic.encoded_reviews(tokenizer, 640, seed=2)))
