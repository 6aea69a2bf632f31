-- Argo CD's health check for a TuningRun. docs/tasks/use-with-argo-cd.md says where it goes.
local status = obj.status
if status == nil or status.conditions == nil or status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "Waiting for the operator."}
end

local conditions = {}
for _, condition in ipairs(status.conditions) do
  conditions[condition.type] = condition
end

if status.phase == "Failed" then
  return {status = "Degraded", message = conditions.Failed.message}
end
if conditions.Stalled ~= nil and conditions.Stalled.status == "True" then
  return {status = "Degraded", message = conditions.Stalled.message}
end
if status.phase == "Succeeded" then
  return {status = "Healthy", message = conditions.Complete.message}
end
if status.phase == "Suspended" then
  return {status = "Suspended", message = conditions.Scheduled.message}
end
return {status = "Progressing", message = conditions.Scheduled.message}
