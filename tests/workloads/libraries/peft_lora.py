import synthetic
from peft import LoraConfig, get_peft_model
from transformers import DataCollatorForLanguageModeling, Trainer, TrainingArguments, set_seed

set_seed(0)
tokenizer = synthetic.tokenizer()
config = LoraConfig(task_type="CAUSAL_LM", r=8, lora_dropout=0.05, target_modules=["q_proj", "v_proj"])
model = get_peft_model(synthetic.llama(tokenizer), config)
arguments = TrainingArguments(
    "out",
    num_train_epochs=1,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    gradient_checkpointing=True,
    learning_rate=1e-3,
    logging_steps=10,
    save_steps=40,
    report_to="none",
)
Trainer(
    model=model,
    args=arguments,
    train_dataset=[tokenizer(row["text"], truncation=True) for row in synthetic.reviews(800)],
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
).train()
model.merge_and_unload().save_pretrained("merged")
