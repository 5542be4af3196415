// What the admin API answers, as far as the console reads it.
declare namespace Api {
  type Fields = Record<string, unknown>;

  interface Heading { id: string; channel: string; sender_id: string; is_voice: boolean }
  type Ending = "transferred" | "user_left" | "closed";
  interface Listed extends Heading {
    updated_at: number;
    preview: string | null;
    turns: number;
    skills: string[];
    ending: Ending | null;
    person: string | null;
  }
  interface Listing { conversations: Listed[]; channels: string[]; next: string | null }

  interface Conversation extends Heading { takes_messages: boolean; earlier: number | null; recordings: string[]; sessions: Session[] }
  interface Tokens { prompt_tokens: number; completion_tokens: number }
  interface Usage extends Tokens { audio_seconds: number; characters: number }
  interface Session { seq: number; started_at: number; metadata: Fields; ending: Ending | null; usage: Usage; turns: Turn[] }
  interface Turn { seq: number; started_at: number; ended_at: number | null; latency_ms: number | null; steps: Step[]; spans: Span[] }
  interface Span { kind: string; name: string; at: number; duration_ms: number }

  interface Said {
    kind: "bot";
    text: string;
    heard: string | null;
    response: string | null;
    is_filler: boolean;
    by_operator: boolean;
    buttons: { title: string; payload: string }[];
  }
  interface Run { tool: string; input: unknown; output: unknown; status: string }
  type Step = { seq: number; at: number; duration_ms?: number } & (
    | { kind: "user"; text: string; keyed: boolean }
    | { kind: "silence" }
    | Said
    | { kind: "model"; usage: Tokens; first_text_ms: number | null; has_prompt: boolean; problem: string | null }
    | { kind: "call"; tool: string; input: unknown; output: unknown }
    | ({ kind: "tool" } & Run)
    | ({ kind: "skill_op"; operation: string; operation_kind: string } & Run)
    | { kind: "memory"; key: string; value: unknown }
    | { kind: "skill"; skill: string; change: string }
    | { kind: "step"; step: string }
    | { kind: "confirmation"; confirmed: boolean }
    | { kind: "transfer"; destination: string; connected: boolean | null }
    | { kind: "end"; user_left: boolean }
  );

  interface Prompt {
    is_exact: boolean;
    system: string;
    situation: string;
    messages: { role: string; text: string; calls?: { tool: string; input: unknown }[] }[];
    tools: { name: string; description: string; parameters: unknown }[];
  }
  interface SavedTest { file: string | null; problem: string | null; yaml: string; blanks: number }
  interface Erased { deleted_conversations: number; deleted_recordings: number }

  interface Frame { skill: string; parked: boolean; block: string | null; step: string | null; confirming: string | null }
  interface Gate { kind: string; name: string; is_open: boolean; requires: string; values: Fields; error: string | null }
  interface Standing { stack: Frame[]; memory: { key: string; value: unknown; pii: boolean }[]; gates: Gate[] }

  interface BlockStep { id: string; kind: string; detail: string; next: { condition: string | null; to: string | null }[] }
  interface Block { id: string; description: string | null; steps: BlockStep[] }
  interface Skill {
    id: string;
    name: string;
    description: string;
    built_in: boolean;
    availability: string;
    file: string;
    requires: string | null;
    precondition: string | null;
    prose: { condition: string | null; text: string }[];
    tools: { name: string; description: string; requires: string | null; needs_confirmation: boolean }[];
    blocks: Block[];
  }
  interface Project { id: string; version: string; skills: Skill[] }

  interface Schema {
    type?: string;
    description?: string;
    default?: unknown;
    enum?: unknown[];
    anyOf?: Schema[];
    items?: Schema;
    properties?: Record<string, Schema>;
    required?: string[];
    $ref?: string;
    $defs?: Record<string, Schema>;
  }
  interface Operation { name: string; skill: string; id: string; kind: string; description: string; input_schema: Schema; output_schema: Schema; ready: boolean }
  interface Secret { name: string; kind: string; description: string; optional: boolean; configured: boolean; source: string | null; can_connect: boolean }
  interface CatalogSkill { name: string; version: string; description: string; ready: boolean; secrets: Secret[]; operations: Operation[] }

  type Percentiles = Record<"p50" | "p95" | "p99", number | null>;
  interface Period {
    at: number;
    peak_calls: number;
    sessions: number;
    turns: number;
    refusals: number;
    transfers: number;
    failed_transfers: number;
    failed_tools: number;
    usage: Usage;
    voice_latency_ms: Percentiles;
    text_latency_ms: Percentiles;
  }
  interface Provider { kind: "asr" | "tts" | "model"; name: string; is_up: boolean; failures: number; last_reason: string | null }
  interface Overview { step_ms: number; total: Period; points: Period[]; calls: number; most_calls: number | null; providers: Provider[] }
}

type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;
/** The element that a selector such as `input.wide` makes. */
type Made<Selector> = Selector extends `${infer Tag}.${string}`
  ? Made<Tag>
  : Selector extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Selector] : HTMLElement;
/** `open` is given the rest of the address, at first and whenever it changes. */
interface View { element: HTMLElement; open?: (path: string[]) => void }
