// Grafana's panel plugins are not on npm, but the parts that they are made of are. This joins those
// parts as the plugins do. The package's TimeSeries is an older copy of the one in Grafana's server.
import inter from "@fontsource-variable/inter/files/inter-latin-wght-normal.woff2";
import "uplot/dist/uPlot.min.css";
import * as data from "@grafana/data";
import { BarGaugeSizing } from "@grafana/schema";
import * as ui from "@grafana/ui";
import { Component } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { lastValueFrom } from "rxjs";

const theme = data.createTheme({ colors: { mode: "light" } });
const timeZone = "utc";
const [COLUMNS, ROW_HEIGHT, GAP] = [24, 30, 8];

data.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(data.standardTransformers))].map((each) => ({
    id: each.id,
    name: each.name,
    transformation: () => Promise.resolve(each),
  })),
);

// Grafana's server registers the options that applyFieldOverrides copies. Here they are those that
// the panel names.
function registry({ defaults: { custom = {}, ...standard }, overrides }) {
  const ids = new Set([
    ...Object.keys(standard),
    ...Object.keys(custom).map((key) => `custom.${key}`),
    ...overrides.flatMap((rule) => rule.properties.map((each) => each.id)),
  ]);
  return new data.FieldConfigOptionsRegistry(() =>
    [...ids].map((id) => ({
      id,
      name: id,
      path: id.replace(/^custom\./, ""),
      isCustom: id.startsWith("custom."),
      process: id === "displayName" ? data.displayNameOverrideProcessor : structuredCopy,
      shouldApply: (field) => field.type !== data.FieldType.time,
      settings: { expandTemplateVars: true },
    })),
  );
}

const structuredCopy = (value) => structuredClone(value);

const replaceVariables = (text, variables) =>
  text.replace(
    /\$\{__field\.labels\.(\w+)\}/g,
    (whole, label) => variables?.__dataContext?.value.field.labels?.[label] ?? whole,
  );

async function framesOf(panel) {
  const answers = panel.targets.flatMap(({ refId, series }) =>
    series.map(({ name, labels, interval, times, values }) =>
      data.createDataFrame({
        refId,
        fields: [
          { name: "Time", type: "time", values: times, config: { interval } },
          { name: "Value", type: "number", values, labels, config: { displayNameFromDS: name } },
        ],
      }),
    ),
  );
  const defaults = { color: { mode: "palette-classic" }, ...panel.fieldConfig.defaults };
  if (defaults.thresholds) defaults.thresholds.steps[0].value = -Infinity;
  const fieldConfig = { ...panel.fieldConfig, defaults };
  return data.applyFieldOverrides({
    data: await lastValueFrom(data.transformDataFrame(panel.transformations ?? [], answers)),
    fieldConfig,
    fieldConfigRegistry: registry(fieldConfig),
    replaceVariables,
    theme,
    timeZone,
  });
}

function Lines({ panel: { options, fieldConfig }, frames, ...rest }) {
  if (!frames.length) return <p>{fieldConfig.defaults.noValue ?? "No data"}</p>;
  const gapped = frames.map((frame) => data.applyNullInsertThreshold({ frame }));
  const { legend } = options;
  return <ui.TimeSeries {...{ timeZone, options, legend, ...rest }} frames={gapped} />;
}

function Values({ panel: { options, fieldConfig }, frames, ...rest }) {
  const { reduceOptions, orientation } = options;
  const wanted = { data: frames, fieldConfig, reduceOptions, replaceVariables, theme, timeZone };
  return (
    <ui.VizRepeater
      {...{ orientation, ...rest }}
      source={frames}
      renderCounter={0}
      getValues={() => data.getFieldDisplayValues(wanted)}
      getAlignmentFactors={data.getDisplayValueAlignmentFactors}
    />
  );
}

function Stat(given) {
  const { options, fieldConfig } = given.panel;
  const { colorMode, graphMode, justifyMode } = options;
  const named = options.textMode === "auto" && fieldConfig.defaults.displayName;
  const textMode = named ? "value_and_name" : options.textMode;
  const shared = { colorMode, graphMode, justifyMode, textMode, theme };
  const one = ({ value, ...rest }) => <ui.BigValue {...shared} {...rest} value={value.display} />;
  return <Values {...given} autoGrid itemSpacing={3} renderValue={one} />;
}

function Bars(given) {
  const { displayMode, showUnfilled, namePlacement, valueMode, sizing, text } = given.panel.options;
  const { minVizWidth = 8, minVizHeight = 16, maxVizHeight = 300 } =
    sizing === BarGaugeSizing.Manual ? given.panel.options : {};
  const one = ({ value, ...rest }) => (
    <ui.BarGauge
      {...{ displayMode, showUnfilled, namePlacement, text, theme, ...rest }}
      value={value.display}
      field={value.field}
      display={value.view?.getFieldDisplayProcessor(value.colIndex)}
      valueDisplayMode={valueMode}
      itemSpacing={2}
    />
  );
  const sizes = { minVizWidth, minVizHeight, maxVizHeight };
  return <Values {...given} {...sizes} itemSpacing={10} renderValue={one} />;
}

const KINDS = { timeseries: Lines, stat: Stat, bargauge: Bars };

class Caught extends Component {
  state = {};
  static getDerivedStateFromError = (error) => ({ error });
  componentDidCatch = (error) => this.props.report(`threw ${error}`);
  render = () => (this.state.error ? String(this.state.error) : this.props.children);
}

const hasNumber = (field) => field.type === "number" && field.values.some(Number.isFinite);

async function placed(panel, timeRange, pageWidth, report) {
  const column = (pageWidth - GAP) / COLUMNS;
  const { x, y, w, h } = panel.gridPos;
  const Kind = KINDS[panel.type];
  let frames;
  try {
    if (!Kind) throw new Error(`page.jsx has no panel of the type ${panel.type}`);
    frames = await framesOf(panel);
  } catch (error) {
    report(`threw ${error}`);
    return null;
  }
  if (!frames.some((frame) => frame.fields.some(hasNumber))) report("has no data");
  const [left, top] = [GAP + Math.round(x * column), GAP + y * (ROW_HEIGHT + GAP)];
  const size = { width: Math.round(w * column) - GAP, height: h * (ROW_HEIGHT + GAP) - GAP };
  return (
    <div key={panel.id} style={{ position: "absolute", left, top, ...size }}>
      <Caught report={report}>
        <ui.PanelChrome title={panel.title} {...size}>
          {(width, height) => <Kind {...{ panel, frames, timeRange, width, height }} />}
        </ui.PanelChrome>
      </Caught>
    </div>
  );
}

// Returns a line for each panel that threw or had no data.
window.draw = async (board, start, end, pageWidth) => {
  // Grafana fits text by measuring it, so its font must be there first. GlobalStyles names files of
  // the server for these weights, and only a face of the very same weight takes their place.
  for (const weight of ["400", "500"]) {
    document.fonts.add(await new FontFace("Inter", `url(${inter})`, { weight }).load());
  }
  const [from, to] = [start, end].map((seconds) => data.dateTime(1000 * seconds));
  const faults = [];
  const panels = [];
  for (const panel of board.panels) {
    const report = (fault) => faults.push(`${panel.title} ${fault}`);
    panels.push(await placed(panel, { from, to, raw: { from, to } }, pageWidth, report));
  }
  const rows = Math.max(...board.panels.map(({ gridPos }) => gridPos.y + gridPos.h));
  const main = document.querySelector("main");
  main.style.cssText = `position: relative; height: ${GAP + rows * (ROW_HEIGHT + GAP)}px`;
  main.style.background = theme.colors.background.canvas;
  flushSync(() =>
    createRoot(main).render(
      <data.ThemeContext.Provider value={theme}>
        <ui.GlobalStyles />
        {panels}
      </data.ThemeContext.Provider>,
    ),
  );
  // A plot is drawn only once its legend has been measured, some frames later.
  for (let frame = 0; frame < 30; frame++) await new Promise(requestAnimationFrame);
  return faults;
};
