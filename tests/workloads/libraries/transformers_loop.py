import synthetic
import torch
from torch.utils.data import DataLoader
from tqdm.auto import tqdm
from transformers import DataCollatorForLanguageModeling, get_scheduler, set_seed

set_seed(0)
device = synthetic.device()
tokenizer = synthetic.tokenizer()
model = synthetic.llama(tokenizer).to(device)
data = [tokenizer(row["text"], truncation=True) for row in synthetic.reviews(400)]
collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
loader = DataLoader(data, batch_size=8, shuffle=True, collate_fn=collator)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scheduler = get_scheduler("linear", optimizer, num_warmup_steps=10, num_training_steps=3 * len(loader))

losses = []
model.train()
for _ in range(3):
    for batch in tqdm(loader):
        loss = model(**batch.to(device)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        losses.append(loss.item())
print(sum(losses) / len(losses))
model.save_pretrained("out")
