import type { TaskRef } from '../../api/operations';
import { useQuery, type Bound } from '../hooks';
import { Select } from '../parts/Fields';
import { mostPressing, stateName } from '../states';

const MOST_INDEXES = 1000;

export type ChosenIndex = Bound<number | undefined>;

/** One index of a mapped task, at first the most pressing, and the list that picks another. */
export function useMapIndex(task: TaskRef | null, chosen: ChosenIndex) {
  const { data: indexes, error } = useQuery('tasks.indexes', task);
  const pressing = mostPressing(indexes?.map(([, state]) => state) ?? []);
  const picked =
    indexes?.find(([index]) => index === chosen.value) ??
    indexes?.find(([, state]) => state === pressing);
  const map_index = picked?.[0] ?? -1;
  const picker = indexes && map_index !== -1 && (
    <Select
      aria-label="Map index"
      value={String(map_index)}
      onChange={index => chosen.onChange(Number(index))}
      options={indexes
        .filter(
          ([index, state], at) => at < MOST_INDEXES || state === 'failed' || index === map_index
        )
        .map(([index, state, label]) => [String(index), `[${label ?? index}] ${stateName(state)}`])}
    />
  );
  return { map_index, picker, isKnown: !task || !!indexes || !!error };
}
