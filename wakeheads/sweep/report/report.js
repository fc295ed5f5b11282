const all = selector => [...document.querySelectorAll(selector)];

// Curves that can be switched off.
for (const box of all("input[data-shows]")) {
  const apply = () => all(`svg .${box.dataset.shows}`).forEach(curve => curve.classList.toggle("off", !box.checked));
  box.addEventListener("change", apply);
  window.addEventListener("pageshow", apply);
}

// A playhead that follows the audio, and a plot that plays from where it is clicked.
for (const clip of all(".clip")) {
  const audio = clip.querySelector("audio");
  const area = clip.querySelector(".area");
  const seconds = Number(clip.dataset.seconds);
  const follow = () => {
    const across = area.width.baseVal.value * Math.min(audio.currentTime / seconds, 1);
    clip.querySelector(".playhead").setAttribute("transform", `translate(${across})`);
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.addEventListener("play", follow);
  audio.addEventListener("seeked", follow);
  clip.querySelector("svg").addEventListener("click", click => {
    const { left, width } = area.getBoundingClientRect();
    audio.currentTime = seconds * Math.max((click.clientX - left) / width, 0);
    audio.play();
  });
}

// Marks: one level for each key. They belong to the test list, so they outlast a rerun of the sweep.
const storeName = `wakeheads marks ${document.body.dataset.list}`;
let marks = new Map();

function useStore(action) {
  try {
    action();
  } catch {
    document.getElementById("forgetful").hidden = false;
  }
  showMarks();
}

function showMarks() {
  const shown = new Set(all("select[data-key]").map(choice => choice.dataset.key));
  [...marks.keys()].filter(key => !shown.has(key)).forEach(addEarlierMark);
  for (const choice of all("select[data-key]")) {
    choice.value = marks.get(choice.dataset.key) ?? "";
    choice.closest("figure").classList.toggle("marked", choice.value !== "");
  }
  for (const count of all("[data-counts]")) count.textContent = markedAs(count.dataset.counts).length;
}

// Or a mark would go into the saved files unseen, with no way to take it back.
function addEarlierMark(key) {
  const section = document.getElementById("earlier");
  const card = section.querySelector("template").content.cloneNode(true);
  card.querySelector("figcaption").textContent = key;
  card.querySelector("select").dataset.key = key;
  section.querySelector(".cards").append(card);
  section.hidden = false;
}

function markedAs(level) {
  return [...marks.keys()].filter(key => marks.get(key) === level).sort();
}

function loadMarks() {
  useStore(() => (marks = new Map(JSON.parse(localStorage.getItem(storeName)))));
}

loadMarks();
window.addEventListener("storage", loadMarks); // Another tab has changed them.

document.addEventListener("change", ({ target: choice }) => {
  if (!choice.matches("select[data-key]")) return;
  if (choice.value) marks.set(choice.dataset.key, choice.value);
  else marks.delete(choice.dataset.key);
  useStore(() => localStorage.setItem(storeName, JSON.stringify([...marks])));
});

for (const button of all("button[data-saves]")) {
  button.addEventListener("click", () => {
    const lines = markedAs(button.dataset.saves).map(key => `${key}\n`);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
    link.download = `removed_${button.dataset.saves}.txt`;
    link.click();
  });
}
