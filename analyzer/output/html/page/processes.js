// No domain has an empty name.
const allDomains = "";
const processByIndex = new Map(data.processes.map((process) => [process.index, process]));

// Chooses among the processes whose stacks the page holds.
function processControl(id, change) {
  const options = data.details.map((look, position) => [position, processByIndex.get(look.process).name]);
  const label = labelled("Process", fillSelect(element("select", { id, change }), options));
  label.hidden = options.length < 2;
  return label;
}
