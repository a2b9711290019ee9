// The two screens. Whatever comes from the card is set as text, never as markup.

const LABELS = {
  mass_g: "Weight",
  volume_ml: "Volume",
  energy_kcal: "Energy",
  fat_g: "Fat",
  carb_g: "Carbs",
  protein_g: "Protein",
};
const MACROS = ["fat_g", "carb_g", "protein_g"];
const $ = (id) => document.getElementById(id);

const worker = new Worker("worker.js", { type: "module" });
const broken = new Promise((_, reject) => {
  worker.onerror = () => reject(new Error("The app's files did not load. Reload the page."));
});

function ask(...job) {
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(job, [port2]);
  const answer = new Promise((resolve, reject) => {
    port1.onmessage = ({ data }) => ("error" in data ? reject(new Error(data.error)) : resolve(data.result));
  });
  return Promise.race([answer, broken]);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const row = (left, right, tone = "") => element("div", `row ${tone}`, element("span", "", left), right);

function say(card, title, text, tone = "") {
  Object.assign(card, { hidden: false, className: `card ${tone}` });
  [card.children[0].textContent, card.children[1].textContent] = [title, text];
}

// The estimate

const figure = (value) => value.toLocaleString([], { maximumFractionDigits: value < 10 ? 1 : 0 });

function describe({ name, unit, value, low, high }) {
  const label = LABELS[name] ?? name;
  const range = element("small", "", low === undefined ? "" : `${figure(low)}–${figure(high)} ${unit}`);
  return { label, range, amount: element("b", "", `${figure(value)} ${unit}`) };
}

function tile(each) {
  const { label, range, amount } = describe(each);
  return element("div", "card", element("small", "", label), amount, range);
}

function bar(each, most) {
  const { label, range, amount } = describe(each);
  const { value, low = 0, high = value } = each;
  const [interval, mark] = [element("i", ""), element("i", "")];
  const share = (grams) => `${(100 * grams) / most}%`;
  Object.assign(interval.style, { left: share(low), width: share(high - low) });
  mark.style.left = share(value);
  return element("div", "", row(label, element("span", "", range, amount)), element("div", "track", interval, mark));
}

function show({ amounts = [], food, heat }) {
  const macros = amounts.filter(({ name }) => MACROS.includes(name));
  const most = 1.05 * Math.max(1, ...macros.map(({ value, high }) => high ?? value));
  $("headline").replaceChildren(...amounts.filter((each) => !macros.includes(each)).map(tile));
  $("macros").replaceChildren(...macros.map((each) => bar(each, most)));
  Object.assign($("food"), { hidden: !food, textContent: food ?? "" });
  $("footnote").hidden = amounts[0]?.low === undefined;
  $("notice").hidden = true;
  $("map-switch").hidden = !heat;
  $("heat").hidden = !heat || !$("map").checked;
  if (heat) Object.assign($("heat"), { width: heat.width, height: heat.height }).getContext("2d").putImageData(heat, 0, 0);
}

let photo;
let loaded = false;
let latest = 0; // an answer that a later request has overtaken is dropped

async function estimate() {
  if (!photo) return;
  const turn = ++latest;
  show({});
  if (loaded) say($("notice"), "Estimating…", "The model runs on this device.");
  else say($("notice"), "Loading the model…", "It is downloaded once, and runs on this device.");
  $("answer").ariaBusy = "true";
  const answer = await ask("estimate", photo, Number($("width").value)).catch((error) => ({ error }));
  if (turn !== latest) return;
  show(answer);
  if (answer.error) say($("notice"), "No estimate", answer.error.message, "bad");
  if (answer.refused) {
    say($("notice"), "No estimate", "This photo shows no food, or is too unlike those that the model knows.", "bad");
  }
  $("answer").ariaBusy = "false";
}

function use(blob) {
  photo = blob;
  URL.revokeObjectURL($("photo").src);
  $("photo").src = URL.createObjectURL(blob);
  $("welcome").hidden = true;
  estimate();
}

$("photo").onload = $("photo").onerror = ({ type }) => ($("figure").hidden = type === "error");
$("take").onclick = () => $("camera").click();
$("choose").onclick = () => $("library").click();
$("sample").onclick = async () => use(await (await fetch("model/self_test.jpg")).blob());
$("camera").onchange = $("library").onchange = ({ target }) => {
  if (target.files.length) use(target.files[0]);
  target.value = ""; // so that the same photo can be picked again
};
$("width").onchange = estimate;
$("map").onchange = () => ($("heat").hidden = !$("map").checked);

// The self-test

let report;

async function runSelfTest() {
  $("share").disabled = $("again").disabled = true;
  $("timings").replaceChildren();
  $("checks").replaceChildren();
  say($("verdict"), "Testing…", "A rendered picture is going through this device’s decoder and the model.");
  try {
    showReport((report = await ask("selfTest")));
    $("share").disabled = false;
  } catch (error) {
    say($("verdict"), "Failed", error.message, "bad");
  }
  $("again").disabled = false;
}

function showReport({ passed, checks, ...facts }) {
  const text = `This device ${passed ? "gives" : "does not give"} the answers that were recorded at export.`;
  say($("verdict"), passed ? "Passed" : "Failed", text, passed ? "good" : "bad");
  const times = {
    "Model, median": facts.model_median_ms,
    "Model, 95th percentile": facts.model_p95_ms,
    "Photo to answer": facts.photo_median_ms,
    "Loading": facts.load_ms,
  };
  $("timings").replaceChildren(
    element("h2", "", "Speed"),
    ...Object.entries(times).map(([label, ms]) => row(label, element("b", "", `${ms.toFixed(1)} ms`))),
    element("small", "", `${facts.precision} on ${facts.runtime}`),
  );
  $("checks").replaceChildren(
    element("h2", "", "Difference from export"),
    ...checks.map(({ name, difference, tolerance, passed }) => {
      const result = `${difference.toFixed(2)} ${passed ? "≤" : ">"} ${tolerance.toFixed(2)}`;
      return row(name, element("span", "", result), passed ? "" : "bad");
    }),
  );
}

$("again").onclick = runSelfTest;
$("share").onclick = async () => {
  const text = JSON.stringify(report, null, 1);
  try {
    await navigator.share({ title: "Portion self-test", text });
  } catch (error) {
    if (error.name === "AbortError") return;
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: "portion-self-test.json" }).click();
  }
};

function route() {
  const testing = location.hash === "#self-test";
  [$("estimate-screen").hidden, $("test-screen").hidden] = [testing, !testing];
  scrollTo(0, 0);
  if (testing && !report && !$("again").disabled) runSelfTest();
}

addEventListener("hashchange", route);
route();

try {
  const card = await ask("card");
  loaded = true;
  const credits = card.sources.map(({ name, licence, credit }) => `${name} (${licence})${credit && `: ${credit}`}`);
  $("span").hidden = !card.takesFrameWidth;
  $("about").replaceChildren(
    element("h2", "", "About this model"),
    ...[...card.limits, ...credits].map((line) => element("p", "", line)),
  );
  // After the model, so that the browser downloads each file once.
  navigator.serviceWorker?.register("offline.js").catch(console.warn);
} catch (error) {
  say($("notice"), "The model did not load", error.message, "bad");
}
