# The agent's Python modules are embedded as source, which every supported interpreter can compile.
agent_modules = [
  '__init__',
  'arrow',
  'candidates',
  'cupy',
  'dynamo',
  'environment',
  'forwards',
  'hooks',
  'jax',
  'keras',
  'loop',
  'models',
  'notebooks',
  'origins',
  'processes',
  'ranks',
  'ray',
  'roles',
  'services',
  'startup',
  'tensorflow',
  'training',
  'trials',
  'turns',
  'updates',
  'workers',
]

agent_rows = []
foreach name : agent_modules
  text = import('fs').read(name + '.py')
  agent_rows += 'AgentSource{"@0@", "<stepleak>/@0@.py", R"python('.format(name) + text + ')python"},'
endforeach

shim_sources += files('agent.cpp', 'frameworks.cpp')
shim_sources += configure_file(
  input: 'sources.hpp.in',
  output: 'sources.hpp',
  configuration: {'SOURCES': '\n'.join(agent_rows)},
)
