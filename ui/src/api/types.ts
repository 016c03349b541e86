import type { components, operations } from "./schema";

type Schemas = components["schemas"];

export type Activity = Schemas["Activity"];
export type Asset = Schemas["Asset"];
export type Columns = Schemas["Columns"];
export type Details = Schemas["Details"];
export type Job = Schemas["Job"];
export type JobDetails = Schemas["JobDetails"];
export type Kind = Schemas["Kind"];
export type LiveRun = Schemas["LiveRun"];
export type Model = Schemas["Model"];
export type Overview = Schemas["Overview"];
export type Partition = Schemas["Partition"];
export type Partitions = Schemas["Partitions"];
export type PastRun = Schemas["PastRun"];
export type Pipeline = Schemas["Pipeline"];
export type Problem = Schemas["Error"];
export type Rows = Schemas["Rows"];
export type Run = Schemas["Run"];
export type Session = Schemas["Session"];
export type Tables = Schemas["Tables"];
export type TableStatus = Schemas["TableStatus"];
export type Verdict = Schemas["Verdict"];
export type Workflow = Schemas["Workflow"];

export type PartitionQuery = NonNullable<operations["getPartitions"]["parameters"]["query"]>;
export type Question = operations["query"]["requestBody"]["content"]["application/json"];
