"""usage: generate_replies.py many|long|longer|chat|keep [DEVICE]"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

mode, device = (*sys.argv[1:], "cpu")[:2]
torch.manual_seed(0)
sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=500, eos_token_id=None, **sizes)).to(device).eval()
lengths = {"long": [400], "longer": [40, 80, 120, 160]}.get(mode, [12] * 30)
sessions = []
prompt = torch.randint(500, (8, 10), device=device)
for length in lengths:
    reply = model.generate(prompt, max_new_tokens=length, return_dict_in_generate=True)
    if mode == "keep":
        sessions.append(reply.past_key_values)
    if mode == "chat":
        prompt = reply.sequences[:, -50:]
print(reply.sequences.sum().item())
