package org.portiontoolkit.estimator

import android.content.Context
import android.graphics.Bitmap
import java.io.Closeable
import java.io.File
import java.io.IOException
import org.pytorch.executorch.EValue
import org.pytorch.executorch.Module
import org.pytorch.executorch.Tensor

/** One quantity, such as `mass_g` or `energy_kcal`, with its 90% interval if the model gives one. */
data class Amount(val name: String, val value: Float, val interval: ClosedFloatingPointRange<Float>?, val unit: String)

sealed interface Answer {
    /** [food] is the likeliest class, and [heat] a picture of where the grams are, if the model has them. */
    class Estimate(val amounts: List<Amount>, val food: String?, val heat: Bitmap?) : Answer {
        operator fun get(name: String): Amount? = amounts.find { it.name == name }
    }

    /** The photo shows no food, or is too unlike those that the model knows. */
    data object Refused : Answer
}

/**
 * A photo in, a portion out, from a `model.pte` that portion-export wrote. Every call blocks, so keep it off the main
 * thread. [threads] sizes ExecuTorch's pool, which the whole process shares; 0 leaves the choice to it.
 */
class PortionEstimator(model: File, threads: Int = 0) : Closeable {
    private val module: Module
    val card: Card
    val loadMs: Double
    val runtime = "ExecuTorch with XNNPACK, threads: ${if (threads == 0) "default" else threads}"

    init {
        val start = System.nanoTime()
        module = Module.load(model.path, Module.LOAD_MODE_FILE, threads)
        try {
            card = Card(module.execute("portion_card")[0].toStr())
            module.loadMethod("forward")
        } catch (error: Exception) {
            module.destroy()
            throw error
        }
        loadMs = (System.nanoTime() - start) / 1e6
    }

    /** [photo] is the bytes of its file. [frameWidthCm] is what its long side spans at the table, or 0 for unknown. */
    @Throws(IOException::class)
    fun estimate(photo: ByteArray, frameWidthCm: Float = 0f): Answer =
        estimate(decodePhoto(photo, card.imageSize), frameWidthCm)

    /** For a camera's frame, or another bitmap that is already upright. */
    fun estimate(upright: Bitmap, frameWidthCm: Float = 0f): Answer {
        val input = prepare(upright, frameWidthCm)
        val outputs = run(input)
        fun values(kind: String, of: String? = null) = card.output(kind, of)?.let { outputs.getValue(it.name) }
        if ((values("refusal")?.single() ?: 0f) > 0) return Answer.Refused
        return Answer.Estimate(
            amounts = card.outputs.filter { it.kind == "amount" }.map {
                val low = values("lower_bound", it.name)?.single()
                val high = values("upper_bound", it.name)?.single()
                Amount(it.name, outputs.getValue(it.name).single(), high?.let { end -> low?.rangeTo(end) }, it.unit)
            },
            food = values("class_scores")?.let { scores -> card.classes[scores.indices.maxBy(scores::get)] },
            heat = card.output("amount_map")?.let { heatMap(outputs.getValue(it.name), it.shape.last(), input.fit) },
        )
    }

    /** The model's inputs. Its width spans the black bars too. */
    internal class Input(val fit: Fit, val pixels: ByteArray, val widthCm: Float)

    internal fun prepare(upright: Bitmap, frameWidthCm: Float): Input {
        require(frameWidthCm == 0f || frameWidthCm in 5f..200f) { "Give the photo's span in cm, from 5 to 200." }
        val fit = Fit(Size(upright.width, upright.height), card.imageSize)
        val readable = if (upright.config == Bitmap.Config.HARDWARE) upright.copy(Bitmap.Config.ARGB_8888, false) else upright
        return Input(fit, fit.apply(readable::opaquePixels), frameWidthCm * fit.frame.width / fit.width)
    }

    /** The network alone. Its outputs lie in memory that the next call reuses, so they are copied under the lock. */
    @Synchronized
    internal fun run(input: Input): Map<String, FloatArray> {
        val (width, height) = card.imageSize
        val tensors = listOfNotNull(
            Tensor.fromBlobUnsigned(input.pixels, longArrayOf(1, height.toLong(), width.toLong(), 3)),
            if (card.takesFrameWidth) Tensor.fromBlob(floatArrayOf(input.widthCm), longArrayOf(1)) else null,
        )
        val values = module.forward(*tensors.map { EValue.from(it) }.toTypedArray()).map { it.toTensor().dataAsFloatArray }
        check(values.size == card.outputs.size) { "The model did not give the outputs that its card lists." }
        check(values.all { it.all(Float::isFinite) }) { "The model's answer is not a finite number: its file is damaged." }
        return card.outputs.map { it.name }.zip(values).toMap()
    }

    @Synchronized
    override fun close() = module.destroy()

    companion object {
        /** ExecuTorch opens only files. The asset is copied each time, so that an update never meets an old copy. */
        @JvmStatic
        @Throws(IOException::class)
        fun fromAssets(context: Context, name: String = "model.pte", threads: Int = 0): PortionEstimator {
            val copy = File.createTempFile("portion", ".pte", context.cacheDir)
            try {
                context.assets.open(name).use { asset -> copy.outputStream().use(asset::copyTo) }
                return PortionEstimator(copy, threads)
            } finally {
                copy.delete() // the module keeps it open
            }
        }
    }
}
