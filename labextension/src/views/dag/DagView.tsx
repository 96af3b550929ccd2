import { useState } from 'preact/hooks';
import type { DagDetail, Graph, Run } from '../../api/types';
import { GraphView } from '../graph/GraphView';
import { useAction, useQuery } from '../hooks';
import { useHost, useRole, type DagTab, type Place, type TaskTab } from '../host';
import { SchedulerNotice } from '../list/Scheduler';
import { DialogButton } from '../parts/DialogButton';
import { ActionProblem, Empty, Pending, Problem } from '../parts/Notices';
import { Tabs } from '../parts/Tabs';
import type { ChosenIndex } from '../task/mapIndex';
import { TaskPanel } from '../task/TaskPanel';
import { BackfillDialog } from './BackfillDialog';
import { CodeView } from './CodeView';
import { Details } from './Details';
import { Gantt } from './Gantt';
import { GridView } from './GridView';
import { PauseSwitch } from './PauseSwitch';
import { notebooksOf, Report } from './Report';
import { RunBar } from './RunBar';
import { ScheduleLine } from './ScheduleLine';
import { TriggerDialog } from './TriggerDialog';

const TABS: [DagTab, string][] = [
  ['graph', 'Graph'],
  ['grid', 'Grid'],
  ['gantt', 'Gantt'],
  ['report', 'Notebook'],
  ['code', 'Code'],
  ['details', 'Details']
];
const NO_TASK = '';

type Go = (to: Partial<Place>) => void;

/** Each new `place` object moves the view there; in between, the user does. */
export function DagView({ place: given }: { place: Place }) {
  const [moved, setMoved] = useState<{ from: Place; to: Place }>();
  const place = moved?.from === given ? moved.to : given;
  const go: Go = to => {
    const unpicked = ('task_id' in to || 'run_id' in to) && { map_index: undefined };
    setMoved(old => ({
      from: given,
      to: { ...(old?.from === given ? old.to : given), ...unpicked, ...to }
    }));
  };
  const index: ChosenIndex = { value: place.map_index, onChange: map_index => go({ map_index }) };
  const { dag_id, run_id } = place;
  const detail = useQuery('dags.get', { dag_id });
  const graphQuery = useQuery('dags.graph', { dag_id, run_id });
  const [dag, graph] = [detail.data, graphQuery.data ?? graphQuery.previous];
  if (!dag) return <Pending query={detail} />;
  if (!graph) {
    return (
      <>
        <Pending query={graphQuery} />
        {graphQuery.error && run_id && (
          <p class="nbf-bar">
            <button onClick={() => go({ run_id: undefined })}>Show the latest run</button>
          </p>
        )}
      </>
    );
  }

  const { run, nodes } = graph;
  const failed =
    place.task_id === undefined ? nodes.find(node => node.state === 'failed') : undefined;
  const node = failed ?? nodes.find(each => each.task_id === place.task_id);
  const tab = place.tab ?? 'graph';
  const hasNotebook = notebooksOf(dag.spec).size > 0;
  return (
    <div class="nbf-dag">
      <Header dag={dag} onRun={({ run_id }) => go({ run_id, task_id: undefined })} />
      {(dag.summary.in_folder || run?.state === 'queued') && <SchedulerNotice />}
      {run && (
        <RunBar
          run={run}
          zone={dag.summary.timezone}
          value={run_id}
          onChange={run_id => go({ run_id })}
        />
      )}
      <div class="nbf-panes">
        <div class="nbf-main">
          <Tabs
            label="Views"
            tabs={TABS.filter(([name]) => name !== 'report' || hasNotebook)}
            value={tab}
            onChange={tab => go({ tab })}
          />
          <div class="nbf-main-body" role="tabpanel">
            <Body tab={tab} dag={dag} graph={graph} task_id={node?.task_id} index={index} go={go} />
          </div>
        </div>
        {run && node && ['graph', 'grid', 'gantt'].includes(tab) && (
          <TaskPanel
            key={`${run.id} ${node.task_id}`}
            dag={dag}
            where={{ dag_id, run_id: run.run_id, task_id: node.task_id }}
            mapped={node.mapped}
            index={index}
            tab={{
              value: place.task_tab ?? 'logs',
              onChange: (task_tab: TaskTab) => go({ task_tab })
            }}
            onClose={() => go({ task_id: NO_TASK })}
          />
        )}
      </div>
    </div>
  );
}

function Body({
  tab,
  dag,
  graph,
  task_id,
  index,
  go
}: {
  tab: DagTab;
  dag: DagDetail;
  graph: Graph;
  task_id?: string;
  index: ChosenIndex;
  go: Go;
}) {
  const { dag_id, run } = graph;
  if (tab === 'graph')
    return (
      <GraphView graph={graph} selected={task_id} onSelect={({ task_id }) => go({ task_id })} />
    );
  if (tab === 'code') return <CodeView dag_id={dag_id} run={run} />;
  if (tab === 'details')
    return <Details dag={dag} run={run} onRunDeleted={() => go({ run_id: undefined })} />;
  if (!run) return <Empty title="It hasn't run yet">Press Trigger to run it now.</Empty>;
  if (tab === 'gantt')
    return (
      <Gantt
        run={run}
        task_id={task_id}
        onSelect={(task_id, map_index) => go({ task_id, map_index })}
      />
    );
  if (tab === 'report')
    return (
      <Report
        key={`${run.id} ${run.ended_at}`}
        run={run}
        spec={dag.spec}
        index={index}
        task_id={task_id}
        onSelect={task_id => go({ task_id })}
      />
    );
  return (
    <GridView
      zone={dag.summary.timezone}
      dag_id={dag_id}
      run_id={run.run_id}
      task_id={task_id}
      onSelect={(run_id, task_id) => go({ run_id, task_id })}
    />
  );
}

function Header({ dag, onRun }: { dag: DagDetail; onRun(run: Run): void }) {
  const { openFile, editSchedule } = useHost();
  const action = useAction();
  const mayAct = useRole('user');
  const { summary } = dag;
  const error = useQuery('dags.errors', {}).data?.find(({ file }) => file === summary.file);
  return (
    <>
      <header class="nbf-bar nbf-title">
        {summary.in_folder && <PauseSwitch dag={summary} action={action} />}
        <h1>{summary.dag_id}</h1>
        <span class="nbf-grow">
          <ScheduleLine dag={summary} />
        </span>
        {openFile && <button onClick={() => openFile(summary.source_file)}>Open file</button>}
        {editSchedule && summary.kind === 'notebook' && (
          <button onClick={() => editSchedule(summary)}>Schedule…</button>
        )}
        {mayAct && !!dag.spec.schedule?.ticks && (
          <DialogButton
            label="Backfill…"
            dialog={onClose => <BackfillDialog dag={dag} onClose={onClose} />}
          />
        )}
        {mayAct && (
          <DialogButton
            label="Trigger…"
            dialog={onClose => <TriggerDialog dag={dag} onRun={onRun} onClose={onClose} />}
          />
        )}
      </header>
      <ActionProblem action={action} />
      <Problem text={error && `${error.file} no longer loads. ${error.message}`} />
    </>
  );
}
