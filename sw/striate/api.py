"""The class `Striate`, which is the entry point of the Python API."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from striate_model.cnn.interpreter import Progress, ignore_progress
from striate_model.errors import InputError
from striate_model.fixed import Frame
from striate_model.map_format import REDUCED_FORMAT, MapFormat
from striate_model.pathway.outputs import make_tables
from striate_model.recognition.descriptor import Descriptor
from striate_model.recognition.normalisation import CROP_RADII, GRID_FRACTION
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.reference.hologram import Hologram
from striate_model.settings import (
    GALLERY_STAGES,
    MAX_ORIENTATIONS,
    PRESETS,
    STANDALONE_STAGES,
    Settings,
    Stage,
)
from striate_tools.executor import Executor

from .backends.protocol import Backend, FigureGeometry, StageOutput
from .backends.registry import BACKENDS, open_backend
from .cnn import runner
from .cnn.programs import ProgramLike, load_preprocessing_program
from .cnn.runner import ProgramResult
from .cnn.sequences import FrameSequence, SequenceSource
from .cnn.template_job import InitialStates, TemplateJob, Templates
from .cnn.template_result import TemplateResult
from .detection.frames import read_frames, read_still
from .detection.result import Scene
from .images.io import (
    FRAME_SIZE,
    ImageSource,
    ResizedImage,
    attach_bit_depth,
    fit_image,
    get_image_name,
    load_frame,
)
from .labels import normalise_label
from .recognition.engines import Query
from .recognition.entry import Entry, PaperDescriptor
from .recognition.gallery import Gallery
from .recognition.paper_method import PaperMethod
from .recognition.reconstruction import reconstruct_image
from .recognition.result import Recognition
from .recognition.robust_method import RobustMethod
from .verification.compare import StageCheck, compare_cnn, compare_stages

if TYPE_CHECKING:
    from .detection.detector import SceneDetector

DESCRIPTOR_VERSION = 3
"""Increment this when a change to the arithmetic alters descriptors, so that galleries rebuild."""
FILTER_STAGES = {
    "figure": Stage.FIGURE,
    "logpolar": Stage.LOGPOLAR,
    "log": Stage.LOG,
    "spectrum": Stage.SPECTRUM,
    "gabor": Stage.TEMPLATE,
}
_worker_cache = threading.local()

EntryProgress = Callable[[list[Entry]], Iterable[Entry]]
"""Wraps a list of entries in an iterable that reports progress as it is consumed."""


def _look_up_choice[T](parameter: str, name: str, choices: dict[str, T]) -> T:
    if name not in choices:
        raise InputError(f"{parameter} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def _attach_to_maps(options: dict[str, Any], bit_depth: int | None) -> dict[str, Any]:
    """Return `options`, with `bit_depth` attached to the values that are images."""
    map_names = options.keys() & {"mask", "bias", "choice"}
    return options | {name: attach_bit_depth(options[name], bit_depth) for name in map_names}


class Striate:
    """The vision SoC on one backend: its cellular neural network (CNN), recogniser and detector.

    An image argument is a path, a Pillow image or a NumPy array. The CNN methods also accept a
    `.npy` file, and never resize an image. In their arrays, floats and signed integers are cell
    values from -1 (white) to 1 (black), True is black, and unsigned integers are pixels.

    Any method that runs on hardware raises HardwareError if the simulator or board fails.

    Parameters
    ----------
    backend
        `sim` (the RTL under Verilator), `model` (the bit-exact integer model), `reference`
        (floating point), `serial:PORT[@BAUD]` or `udp:HOST[:PORT]` (a board), or a Backend object.
    preset
        The recogniser's settings: `robust`, `paper` or a Settings object.
    executor
        The workers for `enroll_all`, `recognize_all`, `detect_all`, `refresh` and `map`. By
        default, everything runs in the calling process.

    Attributes
    ----------
    backend : Backend
    executor : Executor
    settings : Settings
    preset : str
        The name of the preset that equals `settings`, or `custom`.

    Raises
    ------
    InputError
        If `backend` or `preset` is an unknown name, or if `executor` is parallel and `backend` is
        not `sim`, `model` or `reference`.
    """

    def __init__(
        self,
        backend: str | Backend = "sim",
        preset: str | Settings = "robust",
        executor: Executor | None = None,
    ) -> None:
        self.executor = executor or Executor()
        self._backend_name = str(backend)
        if not (self.executor.serial or self._backend_name in BACKENDS):
            raise InputError(
                f"only the backends {', '.join(BACKENDS)} can run in parallel, "
                f"not {self._backend_name}"
            )
        if isinstance(preset, Settings):
            self.settings = preset
        else:
            self.settings = _look_up_choice("preset", preset, PRESETS)
        self.preset = next(
            (name for name, settings in PRESETS.items() if settings == self.settings), "custom"
        )
        self.backend = open_backend(backend) if isinstance(backend, str) else backend
        method_class = RobustMethod if self.settings.find_figure else PaperMethod
        self._method = method_class(self.backend, self.settings)
        self._detector: SceneDetector | None = None

    # The cellular neural network

    def cnn(
        self,
        template: Templates,
        picture: ImageSource,
        state: InitialStates = None,
        *,
        mask: ImageSource | None = None,
        bias: ImageSource | None = None,
        choice: ImageSource | None = None,
        boundary: str | float | None = None,
        time: float | None = None,
        step: float | None = None,
        cell: str | None = None,
        function: Any = None,
        limit: int | None = None,
        frames: int = 0,
        bit_depth: int | None = None,
        progress: Progress = ignore_progress,
    ) -> TemplateResult:
        """Run a template on one image.

        Parameters
        ----------
        template
            A Template, a Network, the name of a built-in one, or the path of a `.toml`, `.tem` or
            `.py` file. With `choice`, a list of at least two.
        picture
            The input u. All other images must have the same size.
        state
            The first layer's initial state, as an image or as one value for all cells, or a
            mapping from layer names to initial states. The default is the template's.
        mask
            An image whose black cells keep their initial state.
        bias
            An image that is added to the first layer's z, cell by cell. An array's values may be
            from -127 to 127.
        choice
            Each cell's index in the list `template`. An image with larger pixel values is divided
            into equal bands of grey, from black for the first template to white for the last.
        boundary, time, step, cell, function
            Overrides for the Template fields of the same names.
        limit
            The maximum number of steps for a template that has no `time`.
        frames
            If nonzero, the template is run a second time to record about this many snapshots in
            the result's `transient`.
        bit_depth
            The number of significant bits in each image that has more than 8 bits per sample and
            does not declare its depth. It is required if that is ambiguous, as for 12-bit samples
            in a 16-bit file.
        progress
            Called with the number of new steps as the run proceeds.

        Returns
        -------
        TemplateResult

        Raises
        ------
        NotSettled
            If the template has no `time` and does not settle within `limit` steps.
        InputError
            If a file, an image or a setting is invalid, or the backend cannot run the template.
        """
        return runner.run_template(
            self.backend,
            template,
            attach_bit_depth(picture, bit_depth),
            attach_bit_depth(state, bit_depth),
            mask=attach_bit_depth(mask, bit_depth),
            bias=attach_bit_depth(bias, bit_depth),
            choice=attach_bit_depth(choice, bit_depth),
            boundary=boundary,
            time=time,
            step=step,
            cell=cell,
            function=function,
            limit=limit,
            transient_frame_count=frames,
            progress=progress,
        )

    def cnn_flow(
        self,
        template: Templates,
        frames: SequenceSource | FrameSequence,
        state: InitialStates = None,
        *,
        bit_depth: int | None = None,
        progress: Progress = ignore_progress,
        **options: Any,
    ) -> Iterator[TemplateResult]:
        """Run a template on each frame of a sequence, continuing from the previous frame's state.

        Parameters
        ----------
        template, state, bit_depth, progress
            As for `cnn`.
        frames
            An animation, a multi-page TIFF, a directory of images, a 3-D array or `.npy` file, or
            an iterable of images. All frames must have the same size.
        **options
            `mask`, `bias`, `choice`, `boundary`, `time`, `step`, `cell`, `function` and `limit`,
            as for `cnn`; and `restart`, which overrides the template's. If `restart` is true,
            every frame starts from the initial state.

        Yields
        ------
        TemplateResult
            One per frame. Frames are read and processed as the iterator is consumed.

        Raises
        ------
        NotSettled, InputError
            As for `cnn`, during iteration.
        """
        return runner.run_template_on_sequence(
            self.backend,
            template,
            attach_bit_depth(frames, bit_depth),
            attach_bit_depth(state, bit_depth),
            progress=progress,
            **_attach_to_maps(options, bit_depth),
        )

    def run(
        self,
        program: ProgramLike,
        *pictures: ImageSource,
        bit_depth: int | None = None,
        progress: Progress = ignore_progress,
    ) -> ProgramResult:
        """Run a program on the CNN Universal Machine.

        Parameters
        ----------
        program
            A Program, a name in PROGRAMS, or the path of a `.py` file that defines `program`.
        *pictures
            One image per input of the program, in order. All must have the same size.
        bit_depth
            As for `cnn`.
        progress
            Called with the number of new steps as the program proceeds.

        Returns
        -------
        ProgramResult

        Raises
        ------
        NotSettled
            If a template reaches its step limit, or a loop its iteration limit.
        InputError
            If the program is unknown, the images do not match its inputs, or the backend cannot
            run it.
        """
        images = (attach_bit_depth(picture, bit_depth) for picture in pictures)
        return runner.run_program(self.backend, program, *images, progress=progress)

    def run_flow(
        self,
        program: ProgramLike,
        *flows: SequenceSource | FrameSequence,
        bit_depth: int | None = None,
        progress: Progress = ignore_progress,
    ) -> Iterator[ProgramResult]:
        """Run a program on each frame of a sequence. The program's planes persist between frames.

        Parameters
        ----------
        program, bit_depth, progress
            As for `run`.
        *flows
            One sequence per input of the program, in any form that `cnn_flow` accepts. All must
            have the same number of frames, except that a single image is used for every frame.

        Yields
        ------
        ProgramResult
            One per frame.

        Raises
        ------
        NotSettled, InputError
            As for `run`, during iteration.
        """
        sources = (attach_bit_depth(flow, bit_depth) for flow in flows)
        return runner.run_program_on_sequences(self.backend, program, *sources, progress=progress)

    # The pathway's stages

    def stage(self, stage: Stage, picture: ImageSource, fit: str = "pad") -> StageOutput:
        """Run the preset's pathway on an image, up to and including `stage`.

        Parameters
        ----------
        stage
            Any Stage that does not need a gallery.
        picture
            The input image.
        fit
            `pad` keeps the whole image, and `crop` keeps its central square.

        Returns
        -------
        StageOutput
            The stage's `values`, the object's geometry in `found`, and the `cycles`.

        Raises
        ------
        InputError
            If `stage` needs a gallery or does not exist in the preset, or the image is invalid.
        """
        if stage in GALLERY_STAGES:
            raise InputError(f"the stage {stage.name.lower()} needs a gallery: use recognize()")
        if not self.settings.find_figure:
            if stage > Stage.OVERLAPS:
                raise InputError(f"only the robust preset has the stage {stage.name.lower()}")
            return self.backend.run_pathway(load_frame(picture, fit), self.settings, stage)
        query = Query(fit_image(picture, fit).colour_frame, self.settings, fit == "crop")
        result = self.backend.get_engine(query).run_stage(query, stage)
        measurement = result.measurement
        lengths = (measurement.x, measurement.y, CROP_RADII * measurement.radius)
        lengths_in_pixels = (length / 2**GRID_FRACTION for length in lengths)
        geometry = FigureGeometry(measurement.kind, *lengths_in_pixels)
        return StageOutput(result.values, geometry, result.cycles)

    def filter(
        self,
        name: str,
        picture: ImageSource,
        fit: str = "pad",
        orientations: int = MAX_ORIENTATIONS,
        pathway: bool = False,
        bit_depth: int | None = None,
    ) -> StageOutput:
        """Run one core of the pathway on an image, at 256x256.

        Parameters
        ----------
        name
            `figure`, `logpolar`, `log`, `spectrum` or `gabor`.
        picture, fit
            As for `stage`.
        orientations
            The number of Gabor orientations, at most 180. Only `gabor` uses it.
        pathway
            If true, `log`, `spectrum` and `gabor` process the output of the preceding cores
            instead of the image itself.
        bit_depth
            As for `cnn`.

        Returns
        -------
        StageOutput

        Raises
        ------
        InputError
            If `name` is unknown, `orientations` is out of range, or the image is invalid.
        """
        stage = _look_up_choice("the filter name", name, FILTER_STAGES)
        settings = self.settings
        if stage is Stage.TEMPLATE:
            settings = replace(settings, orientations=orientations)
        standalone = stage in STANDALONE_STAGES and not pathway
        frame = load_frame(attach_bit_depth(picture, bit_depth), fit, infer_depth=False)
        return self.backend.run_pathway(frame, settings, stage, standalone)

    def hologram(self, pictures: Iterable[ImageSource], fit: str = "pad") -> Hologram:
        """Store images in the paper's associative memory (its equations 6-8), on the host.

        Parameters
        ----------
        pictures
            The images to store. The backend computes Stage.TEMPLATE for each.
        fit
            As for `stage`.

        Returns
        -------
        Hologram
            Its `overlaps` and `recall` methods accept the values of a query's Stage.TEMPLATE.

        Raises
        ------
        InputError
            If an image is invalid.
        """
        return Hologram([self.stage(Stage.TEMPLATE, picture, fit).values for picture in pictures])

    # Verification

    def compare(self, picture: ImageSource, fit: str = "pad") -> list[StageCheck]:
        """Compare each stage on this backend with the integer model and the float reference.

        Parameters
        ----------
        picture, fit
            As for `stage`.

        Returns
        -------
        list of StageCheck
            One per stage of the preset and per CNN check. A difference from the integer model is
            counted in `mismatches`, and raises no exception.

        Raises
        ------
        InputError
            If the image is invalid.
        """
        return list(compare_stages(self.backend, fit_image(picture, fit), self.settings, fit))

    def compare_cnn(
        self,
        template: Templates,
        picture: ImageSource,
        state: InitialStates = None,
        *,
        bit_depth: int | None = None,
        **options: Any,
    ) -> StageCheck:
        """Compare a template's run on this backend with the integer model and the float reference.

        Parameters
        ----------
        template, picture, state, bit_depth, **options
            As for `cnn`, without `frames` and `progress`.

        Returns
        -------
        StageCheck

        Raises
        ------
        InputError
            As for `cnn`.
        """
        job = TemplateJob.from_template(
            template,
            attach_bit_depth(picture, bit_depth),
            attach_bit_depth(state, bit_depth),
            **_attach_to_maps(options, bit_depth),
        )
        return compare_cnn(self.backend, job)

    # Enrolment

    @cached_property
    def recipe(self) -> str:
        """DESCRIPTOR_VERSION and a hash of all settings that affect descriptors and thresholds.

        A gallery whose `recipe` differs is rebuilt from its frames before use.
        """
        settings = self.settings
        map_format = (
            REDUCED_FORMAT if settings.find_figure else MapFormat.from_frame_size(FRAME_SIZE)
        )
        tables = make_tables(settings, map_format)
        parameters = (settings.find_figure, settings.root_spectrum, settings.rules, THRESHOLDS)
        arrays = (tables.ring_mantissas, tables.ring_shifts, tables.bank.words)
        text = repr((parameters, tables.log_weights, [array.tolist() for array in arrays]))
        return f"{DESCRIPTOR_VERSION}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"

    def _compute_descriptor(self, entry: Entry, fit: str) -> Descriptor | PaperDescriptor:
        return self._method.compute_descriptor(entry, fit)

    def _compute_descriptors(
        self, entries: Iterable[Entry], fit: str
    ) -> Iterator[Descriptor | PaperDescriptor]:
        return self.map(partial(Striate._compute_descriptor, fit=fit), entries)

    def _rebuild_stale_descriptors(self, gallery: Gallery, progress: EntryProgress = iter) -> None:
        if gallery.recipe == self.recipe:
            return
        descriptors = self._compute_descriptors(progress(gallery.entries), gallery.fit)
        gallery.entries = [
            replace(entry, descriptor=descriptor, max_distances=None)
            for entry, descriptor in zip(gallery.entries, descriptors, strict=True)
        ]
        gallery.recipe = self.recipe
        gallery.preset = self.preset

    def refresh(self, gallery: Gallery, progress: EntryProgress = iter) -> None:
        """Recompute the descriptors and thresholds that do not match this object's settings.

        The enrolment and recognition methods do this automatically.

        Parameters
        ----------
        gallery
            The gallery, which is updated in memory but not saved.
        progress
            Wraps the list of entries in an iterable, such as a progress bar. It is called only if
            the descriptors must be rebuilt.
        """
        self._rebuild_stale_descriptors(gallery, progress)
        self._method.update_limits(gallery)

    def check_entry(self, image: ResizedImage, fit: str, label: str, source: str) -> None:
        """Check that an image can be enrolled, without using the backend.

        Parameters
        ----------
        image
            The image, already fitted to the frame with `fit`.
        fit
            The gallery's fit mode, `pad` or `crop`.
        label, source
            As for `enroll`.

        Raises
        ------
        InputError
            If `label` is empty, or the preset finds no object in the image.
        """
        if not label:
            raise InputError(f"{source}: a label cannot be empty")
        if error := self._method.get_enrolment_error(image, fit):
            raise InputError(f"{source}: {error}")

    def enroll(
        self,
        gallery: Gallery,
        picture: ImageSource,
        label: str,
        source: str | None = None,
        box: Sequence[float] | None = None,
    ) -> bool:
        """Add an image to a gallery.

        Parameters
        ----------
        gallery
            The gallery, which is updated in memory but not saved.
        picture
            An image of one object. It is fitted to the frame with `gallery.fit`.
        label
            The object's class. Several entries may have the same label. If the gallery has an
            equivalent Unicode spelling of it, that spelling is used.
        source
            The name for the entry and for error messages. The default is the image's file name.
        box
            The rectangle (x, y, width, height) around the object, in an image of several.

        Returns
        -------
        bool
            True if an entry was added, and False if the label already has an identical frame.

        Raises
        ------
        InputError
            If the image or `box` is invalid or contains no object, or `label` is empty.
        """
        if box is not None:
            from .detection.box import fit_box

            source = get_image_name(picture) if source is None else source
            picture = fit_box(picture, box, gallery.fit)
        (is_added,) = self.enroll_all(gallery, [(picture, label, source)])
        return is_added

    def enroll_all(
        self, gallery: Gallery, pictures: Iterable[tuple[ImageSource, str, str | None]]
    ) -> Iterator[bool]:
        """Add several images to a gallery, computing their descriptors on the executor's workers.

        This is a generator: entries are added as it is consumed.

        Parameters
        ----------
        gallery
            As for `enroll`.
        pictures
            Tuples of the `picture`, `label` and `source` arguments of `enroll`.

        Yields
        ------
        bool
            For each image, in order, the result that `enroll` would return.

        Raises
        ------
        InputError
            As for `enroll`. Every image is loaded and passes `check_entry` before any is added.
        """
        identities = {entry.identity for entry in gallery.entries}
        # Each image's source and entry. A duplicate has None instead of an entry.
        requests: list[tuple[str, Entry | None]] = []
        spellings = {normalise_label(label): label for label in reversed(gallery.labels)}
        for picture, label, source in pictures:
            source = get_image_name(picture) if source is None else source
            image = fit_image(picture, gallery.fit)
            self.check_entry(image, gallery.fit, label, source)
            label = spellings.setdefault(normalise_label(label), label)
            entry = Entry(
                label, Path(source).name, image.frame, image.scale_factor, image.box, image.chroma
            )
            requests.append((source, None if entry.identity in identities else entry))
            identities.add(entry.identity)

        self._rebuild_stale_descriptors(gallery)
        new_entries = [entry for _, entry in requests if entry]
        descriptors = self._compute_descriptors(new_entries, gallery.fit)
        for request_number, (source, new_entry) in enumerate(requests, 1):
            if new_entry:
                entry = replace(new_entry, descriptor=next(descriptors))
                if not entry.signature.any():
                    raise InputError(f"{source}: an empty frame cannot be enrolled")
                gallery.entries.append(entry)
            # This precedes the last yield, because the caller may not resume the generator.
            if request_number == len(requests):
                self._method.update_limits(gallery)
            yield new_entry is not None

    # Recognition

    def _classify_image(
        self,
        source: ImageSource,
        gallery: Gallery,
        threshold: float | None,
        program: ProgramLike | None = None,
    ) -> tuple[Recognition, ResizedImage]:
        if not gallery:
            raise InputError("the gallery is empty")
        if threshold is not None and not np.isfinite(threshold):
            raise InputError(f"threshold must be a finite number, not {threshold}")
        image = fit_image(source, gallery.fit)
        program = None if program is None else load_preprocessing_program(program)
        return self._method.classify_image(gallery, image, threshold, program), image

    def recognize(
        self,
        gallery: Gallery,
        picture: ImageSource,
        threshold: float | None = None,
        program: ProgramLike | None = None,
        refine: bool = True,
    ) -> Recognition:
        """Classify the object in an image, and estimate its pose.

        Parameters
        ----------
        gallery
            The enrolled objects. `refresh` is applied to it first.
        picture
            The query image. It is fitted to the frame with `gallery.fit`.
        threshold
            The minimum accepted `score`. By default, each label's threshold is derived from its
            entries.
        program
            A CNN program that preprocesses the image on the chip, in the same job. It must have
            one input, and its first output must be a grey plane.
        refine
            Whether the host refines the rotation and scale. It is ignored with a `program`.

        Returns
        -------
        Recognition
            For an unknown object or an empty frame, `label` is None and `reason` explains why.

        Raises
        ------
        InputError
            If the gallery is empty, `threshold` is not finite, or the image or program is invalid.
        """
        self.refresh(gallery)
        result, image = self._classify_image(picture, gallery, threshold, program)
        if refine and not program:
            return self._method.refine_pose(gallery, image, result)
        return result

    def recognize_all(
        self,
        gallery: Gallery,
        pictures: Iterable[ImageSource],
        threshold: float | None = None,
        refine: bool = True,
    ) -> Iterator[Recognition]:
        """Classify several images on the executor's workers.

        Parameters
        ----------
        gallery, threshold, refine
            As for `recognize`.
        pictures
            The query images.

        Returns
        -------
        iterator of Recognition
            One per image, in order.

        Raises
        ------
        InputError
            As for `recognize`, during iteration.
        """
        self.refresh(gallery)
        # The workers receive the gallery without its frames, so this process refines the poses.
        classify_image = partial(
            Striate._classify_image, gallery=gallery.without_frames(), threshold=threshold
        )
        return (
            self._method.refine_pose(gallery, image, result) if refine else result
            for result, image in self.map(classify_image, pictures)
        )

    def reconstruct(self, gallery: Gallery, recognition: Recognition) -> Frame:
        """Return the image that the associative memory recalls for a query.

        Parameters
        ----------
        gallery
            The gallery that was searched.
        recognition
            The query's result from `recognize`.

        Returns
        -------
        numpy.ndarray
            A 256x256 uint8 image: the enrolled frames, weighted by their similarity to the query.
        """
        return reconstruct_image(gallery, recognition.overlaps)

    # Detection

    def _get_detector(self, gallery: Gallery) -> SceneDetector:
        """Return the detector, which keeps its templates and simulator until `gallery` changes."""
        from .detection.detector import SceneDetector
        from .detection.engines import get_engine_name

        if not (self._detector and self._detector.is_current(gallery)):
            self._detector = SceneDetector(get_engine_name(self.backend), gallery, self.executor)
        return self._detector

    def detect(self, gallery: Gallery, picture: ImageSource) -> Scene:
        """Find every object in an image, and estimate each one's pose.

        Parameters
        ----------
        gallery
            The enrolled objects, under any preset.
        picture
            An image of any size. Use `detect_all` for a file with several frames.

        Returns
        -------
        Scene
            Its `objects` include the separate objects that are not enrolled, with no `label`.

        Raises
        ------
        InputError
            If the gallery is empty, the image is invalid, or the backend is a board.
        """
        source = read_still(picture)
        (scene,) = self._get_detector(gallery).detect_scenes([source], Executor())
        return scene

    def detect_all(self, gallery: Gallery, pictures: SequenceSource) -> Iterator[Scene]:
        """Search several images, or the frames of a sequence, on the executor's workers.

        Parameters
        ----------
        gallery
            As for `detect`.
        pictures
            An animation, a multi-page TIFF, a directory of images, a 3-D array or `.npy` file, or
            an iterable of those or of images. The frames may differ in size.

        Returns
        -------
        iterator of Scene
            One per frame, in order. Frames are read as the iterator is consumed.

        Raises
        ------
        InputError
            As for `detect`. An invalid image raises it during iteration.
        """
        return self._get_detector(gallery).detect_scenes(read_frames(pictures), self.executor)

    # Parallel execution

    def map[T, R](self, task: Callable[[Striate, T], R], items: Iterable[T]) -> Iterator[R]:
        """Call `task(striate, item)` for each item, on the executor's workers.

        Parameters
        ----------
        task
            With a serial executor, its first argument is this object. Otherwise it is the worker's
            own Striate, with the same backend and settings, and `task` must be picklable.
        items
            The second argument of each call.

        Returns
        -------
        iterator
            The results, in the order of `items`.
        """
        if self.executor.serial:
            return (task(self, item) for item in items)
        worker_task = partial(_run_on_worker, self._backend_name, self.settings, task)
        return self.executor.map(worker_task, items)


def _run_on_worker[T, R](
    backend_name: str, settings: Settings, task: Callable[[Striate, T], R], item: T
) -> R:
    """Run `task` with this thread's Striate, which is reused until the configuration changes."""
    key = (backend_name, settings)
    if getattr(_worker_cache, "key", None) != key:
        _worker_cache.striate = Striate(backend_name, settings)
        _worker_cache.key = key
    return task(_worker_cache.striate, item)
